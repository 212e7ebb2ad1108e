"""What the optimiser makes of a graph, checked against what the graph meant."""

from helpers.engines import all_values, assert_agree, reference, types_of

from ohai.normalize import normalize
from ohai.ops.fused import as_fused
from ohai.passes.optimize import fuse


def fused(case, *outputs):
    """The nodes that are left. Their references must give what the original's do."""
    graph = case.returning(*outputs)
    result = fuse(normalize(graph), types_of(case.arrays))
    assert (result.inputs, result.outputs) == (graph.inputs, graph.outputs)
    values = all_values(result, case.arrays)
    assert_agree([values[value] for value in outputs], reference(graph, case.arrays))
    return result.nodes


def kinds(case, *outputs):
    """The names of those nodes' main operators, in order."""
    return " ".join(as_fused(node.op).core.primitive for node in fused(case, *outputs))
