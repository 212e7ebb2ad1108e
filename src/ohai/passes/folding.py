"""Computes, once, every node whose inputs are all constants."""

from __future__ import annotations

from ohai import limits
from ohai.graph import Graph, Value
from ohai.shapes.inference import Folder, Types


def derived_allowance(graph: Graph) -> int:
    """The bytes that a pass may spend on making new constants."""
    return limits.derived_bytes.value + limits.constant_ratio.value * graph.stored_bytes()


def fold_constants(graph: Graph) -> dict[Value, Value]:
    """Gives the constant that stands for each folded value. The graph keeps its own outputs."""
    known = Types({}, Folder(derived_allowance(graph)))
    outputs, folded = set(graph.outputs), dict[Value, Value]()

    def is_constant(value: Value) -> bool:
        return value in folded or value.constant is not None

    for node in graph.nodes:
        must_stay = node.has_effects or not outputs.isdisjoint(node.outputs)
        if not must_stay and all(map(is_constant, node.inputs)) and known.add(node):
            results = {value: known[value].data for value in node.outputs}
            folded |= {v: v.replace(data=data) for v, data in results.items() if data is not None}
    graph.substitute(folded)
    graph.prune()
    return folded
