"""Adds nodes to a graph whose values have their types, which a file must state."""

from __future__ import annotations

from ohai.graph import DType, Graph, Node, Operator, Shape, TensorType, Value, dtypes
from ohai.ops.slicing import StridedSlice


def added(
    graph: Graph,
    op: Operator,
    stem: str,
    *inputs: Value,
    shape: Shape | None = None,
    dtype: DType | None = None,
) -> Value:
    """The result of `op`, by default of its first input's type and shape."""
    result = graph.add(op, *inputs, name=f"{stem}/{op.primitive}")
    if given := inputs[0].type:
        result.type = TensorType(dtype or given.dtype, given.shape if shape is None else shape)
    return result


def numbers(stem: str, *entries: int) -> Value:
    return Graph.constant(entries, dtypes.INT32, f"{stem}/constant")


def inner(result: Value, shape: Shape, dtype: DType | None = None) -> Value:
    """What a node gives in the place of `result`, for another node to make `result` from."""
    assert result.type is not None
    return Value(f"{result.name}/inner", TensorType(dtype or result.type.dtype, shape))


def give_start(graph: Graph, whole: Value, axis: int, end: int, result: Value) -> None:
    """Make `result` the part of `whole` that lies before `end`."""
    bounds = [numbers(whole.name, each) for each in (0, end, axis, 1)]
    graph.insert(Node(StridedSlice(), [whole, *bounds], [result], f"{whole.name}/StridedSlice"))
