"""Turns what a file implies through labels and parameters into explicit nodes and attributes."""

from __future__ import annotations

from collections import Counter

from ohai.errors import UnsupportedError
from ohai.graph import Graph
from ohai.normalize.half_precision import widen_float16
from ohai.normalize.layouts import resolve_layouts
from ohai.normalize.quantized import expand_quantization
from ohai.ops.registry import Unsupported
from ohai.support.text import printable, quoted


class Normalized(Graph):
    """Made of pieces of a normalised graph, whose labels no longer tell the whole story."""


def normalize(source: Graph) -> Graph:
    """A copy in which each node's meaning lies wholly in its operator and its inputs' values.

    It has the same input and output Values, and normalising it again changes nothing.
    """
    if isinstance(source, Normalized):
        return source.shallow_copy()
    graph = _normalize_one(source)
    graph.subgraphs = [_normalize_one(subgraph) for subgraph in source.subgraphs]
    return graph


def _normalize_one(source: Graph) -> Graph:
    nodes = resolve_layouts(source.nodes)
    nodes = expand_quantization(nodes)
    nodes = widen_float16(nodes, source.inputs, source.outputs)
    return Graph(source.inputs, source.outputs, nodes, source.name)


def require_supported(graph: Graph) -> None:
    """Raise one UnsupportedError that names every operator that the CPU cannot run."""
    first_names: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for node in (node for part in graph.parts for node in part.nodes):
        if isinstance(node.op, Unsupported):
            first_names.setdefault(node.op.label, node.name)
            counts[node.op.label] += 1
    if counts:
        listed = (_describe(label, name, counts[label]) for label, name in first_names.items())
        raise UnsupportedError(f"the model uses operators that ohai lacks: {', '.join(listed)}")


def _describe(label: str, first_name: str, count: int) -> str:
    others = f" and {count - 1} more" if count > 1 else ""
    return f"{printable(label)} (node {quoted(first_name)}{others})"
