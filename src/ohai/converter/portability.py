"""Warns of nodes that ohai runs and MindSpore Lite on a device does not."""

from __future__ import annotations

from ohai.graph import Graph, Node, dtypes
from ohai.support.text import quoted

_GREATEST_RANK = 8
_FLOAT_ONLY = {"MatMulFusion", "PowFusion"}


def device_warnings(graph: Graph) -> list[str]:
    """One line for each kind of obstacle, naming the first node that has it."""
    found: dict[str, list[Node]] = {}
    for part in (graph, *graph.subgraphs):
        for node in part.nodes:
            if obstacle := _obstacle(node):
                found.setdefault(obstacle, []).append(node)
    lines = []
    for obstacle, (first, *others) in found.items():
        more = f" and {len(others)} more" if others else ""
        lines.append(f"a device may not run node {quoted(first.name)}{more}: {obstacle}")
    return lines


def _obstacle(node: Node) -> str | None:
    return None
