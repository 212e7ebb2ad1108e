"""What a rule answers, and what a user is told."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import NamedTuple

from ohai.phone.releases import EVERY, Release, Releases
from ohai.support.text import quoted


class Severity(str, Enum):
    # The build or the run fails.
    REFUSED = "refused"
    # It runs, and gives other values than ohai does.
    WRONG = "wrong"
    # It depends on the data, the processor or the application's settings.
    WARNING = "warning"


REFUSED, WRONG, WARNING = Severity


class Fault(NamedTuple):
    """It was read in the source of each of `releases`, and `was_run` on 2.0.0 if that is one."""

    severity: Severity
    message: str
    releases: Releases = EVERY
    was_run: bool = True


Faults = Iterator[Fault]


class Finding(NamedTuple):
    """It holds for `releases`. It was seen in a run of those in `run_on`, and read in the rest."""

    node: str
    operator: str
    severity: Severity
    message: str
    releases: Releases
    run_on: Releases

    @property
    def evidence(self) -> str:
        read = tuple(release for release in self.releases if release not in self.run_on)
        ways = {"run on": self.run_on, "read in": read}
        return "; ".join(f"{how} {', '.join(which)}" for how, which in ways.items() if which)


def finding(node: str, operator: str, fault: Fault, releases: Releases) -> Finding:
    held = tuple(release for release in fault.releases if release in releases)
    run_on = (Release.V2_0,) if fault.was_run and Release.V2_0 in held else ()
    return Finding(node, operator, fault.severity, fault.message, held, run_on)


class Verdict(NamedTuple):
    errors: int
    warnings: int

    def __str__(self) -> str:
        hope = "may run it" if self.warnings else "should run it"
        outlook = "will not run it correctly" if self.errors else hope
        return f"{outlook} (errors: {self.errors}, warnings: {self.warnings})"


def verdict(findings: Iterable[Finding], release: Release) -> Verdict:
    severities = [each.severity for each in findings if release in each.releases]
    warnings = severities.count(WARNING)
    return Verdict(len(severities) - warnings, warnings)


def describe(findings: Iterable[Finding]) -> Iterator[tuple[Severity, str]]:
    """A line for each finding. Nodes with the same one share a line."""
    groups: dict[Finding, list[str]] = {}
    for each in findings:
        groups.setdefault(each._replace(node=""), []).append(each.node)
    for shared, (first, *others) in groups.items():
        more = f" and {len(others)} more" if others else ""
        place = f"node {quoted(first)}{more} ({shared.operator}): " if shared.operator else ""
        yield shared.severity, f"{place}{shared.message} ({shared.evidence})"
