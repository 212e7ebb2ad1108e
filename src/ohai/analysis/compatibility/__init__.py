"""Will MindSpore Lite on a device run this file? The operators, types and forms that it faults."""

from __future__ import annotations

from collections.abc import Iterator

from ohai.analysis.compatibility import arithmetic, kernels, layers, movement
from ohai.analysis.compatibility.rules import RULES, Fault, Finding, Severity, Site
from ohai.analysis.survey import Shapes, Survey, all_nodes, operator_name, read_file
from ohai.errors import Error
from ohai.graph import Graph, Node
from ohai.support.files import Path

__all__ = ["Finding", "Severity", "arithmetic", "check", "layers", "movement"]


def check(model: Path | Graph, shapes: Shapes | None = None) -> list[Finding]:
    """Findings about the whole model, which have no node, and then each node's in order.

    Rules that need sizes use `shapes`, or else sizes that the model accepts.
    """
    graph = model if isinstance(model, Graph) else read_file(model)[1].graph
    survey = Survey(graph, shapes)
    findings = [Finding("", "", *fault) for fault in kernels.whole_model(graph)]
    for node in all_nodes(graph):
        findings += (Finding(node.name, operator_name(node), *f) for f in _faults(node, survey))
    return findings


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
        for rule in RULES.get(node.op.primitive, ()):
            yield from rule(site)
    except Error as error:
        yield Severity.REFUSED, f"it is not valid: {error}"
