"""Will MindSpore Lite on a device run this file? The operators, types and forms that it faults."""

from __future__ import annotations

from collections.abc import Iterable

from ohai.errors import Error
from ohai.format.reader import read_graph
from ohai.graph import Graph
from ohai.graph.inputs import Shapes
from ohai.phone import kernels, sizes
from ohai.phone import rules as rules
from ohai.phone.findings import (
    REFUSED,
    Fault,
    Faults,
    Finding,
    Severity,
    describe,
    finding,
    verdict,
)
from ohai.phone.registry import RULES, Site, Subject
from ohai.phone.releases import EVERY, Release
from ohai.shapes.survey import operator_name
from ohai.support.files import Path

__all__ = ["Finding", "Release", "Severity", "check", "describe", "verdict"]


def check(
    model: Path | Graph, shapes: Shapes | None = None, releases: Iterable[str] = EVERY
) -> list[Finding]:
    """Findings about the whole model, which have no node, and then each node's in order.

    Rules that need sizes use `shapes`, or else sizes that the model accepts.
    """
    chosen = tuple(map(Release.named, [releases] if isinstance(releases, str) else releases))
    graph = read_graph(model)
    subject = Subject(graph, shapes)
    overall = (*kernels.whole_model(graph), *sizes.whole_model(subject))
    findings = [finding("", "", fault, chosen) for fault in overall]
    for site in subject.sites():
        name, operator = site.node.name, operator_name(site.node)
        findings += (finding(name, operator, fault, chosen) for fault in _faults(site))
    return [each for each in findings if each.releases]


def _faults(site: Site) -> Faults:
    for fault in kernels.absence(site):
        yield fault
        if (fault.severity, fault.releases) == (REFUSED, EVERY):
            return
    yield from kernels.types(site)
    try:
        if error := site.survey.faults.get(site.node.name):
            raise error
        yield from sizes.faults(site)
        for rule in RULES.all_for(type(site.op)):
            yield from rule(site)
    except Error as error:
        reason = str(error).removeprefix(f"{site.node}: ")
        yield Fault(REFUSED, f"it is not valid: {reason}", was_run=False)
