"""Results that share an input's buffer, which 2.0.0 may still point at after the run."""

from __future__ import annotations

from ohai.graph import Graph, Node, Value
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshaping
from ohai.ops.slicing import StridedSlice


def outlives_input(model: Graph, node: Node) -> bool:
    """A buffer that is not a tensor's own is let go only if the tensor has just one reader."""
    if not _may_share(node) or not node.outputs or node not in model:
        return False
    result = node.outputs[0]
    if model.returns(result):
        is_kept = isinstance(node.op, Transpose)
    else:
        is_kept = sum(user.inputs.count(result) for user in model.users(result)) > 1
    return is_kept and viewed_input(model, result) is not None


def viewed_input(model: Graph, value: Value) -> Value | None:
    while (node := model.producer(value)) and _may_share(node):
        value = node.inputs[0]
    return value if value in model.inputs else None


def _may_share(node: Node) -> bool:
    """A transpose or a slice does at sizes where it moves nothing."""
    return isinstance(node.op, Reshaping | Transpose | StridedSlice) and bool(node.inputs)
