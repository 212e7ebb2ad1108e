"""Will MindSpore Lite on a device run this file? The operators, types and forms that it faults."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from ohai.errors import Error
from ohai.format.reader import read_graph
from ohai.graph import Graph, Node
from ohai.graph.inputs import Shapes
from ohai.phone import kernels
from ohai.phone import rules as rules
from ohai.phone.registry import RULES, Fault, Finding, Severity, Site
from ohai.shapes.survey import Survey, all_nodes, operator_name
from ohai.support.files import Path
from ohai.support.text import quoted

__all__ = ["Finding", "Severity", "check", "describe"]


def check(model: Path | Graph, shapes: Shapes | None = None) -> list[Finding]:
    """Findings about the whole model, which have no node, and then each node's in order.

    Rules that need sizes use `shapes`, or else sizes that the model accepts.
    """
    graph = read_graph(model)
    survey = Survey(graph, shapes)
    findings = [Finding("", "", *fault) for fault in kernels.whole_model(graph)]
    for node in all_nodes(graph):
        findings += (Finding(node.name, operator_name(node), *f) for f in _faults(node, survey))
    return findings


def describe(findings: Iterable[Finding]) -> Iterator[tuple[Severity, str]]:
    """A line for each finding. Nodes with the same one share a line."""
    groups: dict[Finding, list[str]] = {}
    for finding in findings:
        groups.setdefault(finding._replace(node=""), []).append(finding.node)
    for (_, operator, severity, message), (first, *others) in groups.items():
        more = f" and {len(others)} more" if others else ""
        place = f"node {quoted(first)}{more} ({operator}): " if operator else ""
        yield severity, place + message


def _faults(node: Node, survey: Survey) -> Iterator[Fault]:
    site = Site(node, survey)
    if absent := list(kernels.absence(site)):
        yield from absent
        if any(severity == Severity.REFUSED for severity, _ in absent):
            return
    yield from kernels.types(site)
    if node.name in survey.faults:
        reason = str(survey.faults[node.name]).removeprefix(f"{node}: ")
        yield Severity.REFUSED, f"it is not valid: {reason}"
        return
    try:
        for rule in RULES.all_for(type(node.op)):
            yield from rule(site)
    except Error as error:
        yield Severity.REFUSED, f"it is not valid: {error}"
