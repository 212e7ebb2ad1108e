"""Computes, once, every node whose inputs are all constants."""

from __future__ import annotations

from ohai import limits
from ohai.graph import Graph, NeedsData, Value
from ohai.shapes.inference import Folder, stored_operands


def derived_allowance(graph: Graph) -> int:
    """The bytes that a pass may spend on making new constants."""
    return limits.derived_bytes.value + limits.constant_ratio.value * graph.stored_bytes()


def fold_constants(graph: Graph) -> dict[Value, Value]:
    """Gives the constant that stands for each folded value. The graph keeps its own outputs."""
    folder = Folder(derived_allowance(graph))
    outputs, folded = set(graph.outputs), dict[Value, Value]()
    for node in graph.nodes:
        inputs = [folded.get(value, value) for value in node.inputs]
        if node.has_effects or any(value.constant is None for value in inputs):
            continue
        operands = stored_operands(inputs)
        if outputs.intersection(node.outputs) or len(operands) < len(set(inputs)):
            continue
        try:
            results = folder.results(node, [operands[value] for value in inputs])
        except NeedsData:
            continue
        for value, result in zip(node.outputs, results, strict=True):
            if result.data is not None:
                folded[value] = value.replace(data=result.data)
    graph.substitute(folded)
    graph.prune()
    return folded
