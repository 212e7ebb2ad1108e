"""Computes, once, every node whose inputs are all constants."""

from __future__ import annotations

from ohai import limits
from ohai.graph import Graph, NeedsData, Value
from ohai.passes.inference import Folder, stored_operands

# Each weight may be decoded to float, then transposed or scaled a few times.
_BYTES_PER_STORED_BYTE = 32


def fold_constants(graph: Graph) -> dict[Value, Value]:
    """Gives the constant that stands for each folded value. The graph keeps its own outputs."""
    stored = sum(value.data.nbytes for value in graph.values() if value.data is not None)
    folder = Folder(limits.decoded_bytes.value + _BYTES_PER_STORED_BYTE * stored)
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
