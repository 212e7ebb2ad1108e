"""`ohai check`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from ohai.cli import options, output
from ohai.support.text import quoted

if TYPE_CHECKING:
    from ohai.analysis import Finding


def check(
    model: options.ModelPath,
    shape: options.ShapeOption = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    as_json: options.Json = False,
) -> None:
    """Say whether MindSpore Lite on a phone will run a model.

    Lists the operators, types and forms that its CPU kernels refuse or get wrong. A warning depends
    on the release, the build or the data. The status is 1 if anything is refused or wrong.
    """
    from ohai import analysis
    from ohai.analysis.survey import read_file

    graph = read_file(model)[1].graph
    findings = analysis.check(graph, options.parse_shapes(shape, [v.name for v in graph.inputs]))
    warnings = sum(finding.severity == analysis.Severity.WARNING for finding in findings)
    errors = len(findings) - warnings
    passes = not (findings if strict else errors)
    if as_json:
        output.as_json({"ok": passes, "findings": [finding._asdict() for finding in findings]})
    else:
        _report(findings)
        verdict = "will not run it correctly" if errors else "should run it"
        output.say(f"{model}: MindSpore Lite {verdict} (errors: {errors}, warnings: {warnings})")
    raise typer.Exit(0 if passes else 1)


def _report(findings: list[Finding]) -> None:
    """Nodes with the same finding share a line."""
    groups: dict[Finding, list[str]] = {}
    for finding in findings:
        groups.setdefault(finding._replace(node=""), []).append(finding.node)
    for (_, operator, severity, message), (first, *others) in groups.items():
        more = f" and {len(others)} more" if others else ""
        place = f"node {quoted(first)}{more} ({operator}): " if operator else ""
        output.say(f"{severity.value}: {place}{message}")
