"""Results that share an input's buffer, which 2.0.0 may still point at after the run."""

from __future__ import annotations

from ohai.graph import Graph, Node, Value
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshaping
from ohai.ops.slicing import StridedSlice


def outlives_input(model: Graph, node: Node) -> bool:
    """A buffer that is not a tensor's own is let go only if the tensor has just one reader."""
    if node not in model or not (node.inputs and node.outputs and _may_share(node)):
        return False
    result = node.outputs[0]
    if model.returns(result):
        is_kept = not isinstance(node.op, Reshaping)  # Only those copy to an output.
    else:
        is_kept = sum(user.inputs.count(result) for user in model.users(result)) > 1
    return is_kept and _is_view_of_input(model, result)


def _is_view_of_input(model: Graph, value: Value) -> bool:
    while (node := model.producer(value)) and node.inputs and _may_share(node):
        value = node.inputs[0]
    return value in model.inputs


def _may_share(node: Node) -> bool:
    """A transpose or a slice does where it moves nothing."""
    if node.inputs[0].quantization:
        return False
    if not isinstance(node.op, Transpose | StridedSlice):
        return isinstance(node.op, Reshaping)
    before, after, last = node.inputs[0].type, node.outputs[0].type, node.inputs[-1].data
    if not (before and after and before.rank == after.rank):
        return False
    entries = [] if last is None else last.ravel().tolist()
    if isinstance(node.op, StridedSlice):
        pairs = zip(before.shape, after.shape, strict=True)
        return min(entries, default=1) > 0 and all(-1 in (a, b) or a == b for a, b in pairs)
    long = [axis for axis in entries if axis in range(before.rank) and before.shape[axis] > 1]
    return long == sorted(long)
