"""What each primitive does with each of its inputs, as far as their width is concerned."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import DType, Graph, Node, TensorType, Value, dtypes
from ohai.ops.registry import create

_FIRST, _TWO, _ALL = slice(1), slice(2), slice(None)

# Each element of their results is an element of one of these inputs.
_MOVES = {
    **dict.fromkeys(("BroadcastTo", "ExpandDims", "Flatten", "Gather", "GatherD"), _FIRST),
    **dict.fromkeys(("GatherNd", "Reshape", "ReverseSequence", "ReverseV2", "Split"), _FIRST),
    **dict.fromkeys(("Squeeze", "StridedSlice", "TileFusion", "Transpose", "Unsqueeze"), _FIRST),
    **dict.fromkeys(("Tril", "Triu"), _FIRST),
    **dict.fromkeys(("PadFusion", "ScatterNdUpdate"), slice(0, None, 2)),
    "Concat": _ALL,
    "Where": slice(1, None),
}
COMPARISONS = ("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
_COMPUTATIONS = {
    **dict.fromkeys(("Abs", "ArgMaxFusion", "ArgMinFusion", "Cast", "CumSum", "Neg"), _FIRST),
    **dict.fromkeys(("ReduceFusion", "TopKFusion"), _FIRST),
    **dict.fromkeys(("AddFusion", "SubFusion", "MulFusion", "MatMulFusion", "PowFusion"), _TWO),
    **dict.fromkeys(("DivFusion", "FloorDiv", "FloorMod", "Mod", "Maximum", "Minimum"), _TWO),
    **dict.fromkeys(("LogicalAnd", *COMPARISONS), _TWO),
    "TensorScatterAdd": slice(0, None, 2),
}
# The input that holds sizes or indices. If the source runs at all, those fit in int32.
_SIZES = {
    **dict.fromkeys(("BroadcastTo", "Gather", "GatherNd", "PadFusion", "Reshape", "Resize"), 1),
    **dict.fromkeys(("ScatterNdUpdate", "TensorScatterAdd", "TileFusion", "TopKFusion"), 1),
    **dict.fromkeys(("ConstantOfShape", "UniformReal"), 0),
    "GatherD": 2,
}


def is_move(node: Node) -> bool:
    return node.op.primitive in _MOVES and bool(data_positions(node))


def data_positions(node: Node) -> range:
    """The inputs that may be of any type, as long as they have the same."""
    primitive = node.op.primitive
    return range(len(node.inputs))[_MOVES.get(primitive) or _COMPUTATIONS.get(primitive, slice(0))]


def data_inputs(node: Node) -> list[Value]:
    return [node.inputs[position] for position in data_positions(node)]


def takes_sizes(node: Node, position: int) -> bool:
    """Or reads nothing of that input but its shape."""
    return node.op.primitive == "Shape" or _SIZES.get(node.op.primitive) == position


def with_data(node: Node, data: Sequence[Value]) -> list[Value]:
    """The node's inputs, with `data` in the place of `data_inputs`."""
    replaced = dict(zip(data_positions(node), data, strict=True))
    return [replaced.get(position, value) for position, value in enumerate(node.inputs)]


def dtype_of(value: Value) -> DType | None:
    return value.type.dtype if value.type else None


def retyped(value: Value, dtype: DType, name: str) -> Value:
    """A new result of the shape of `value`."""
    return Value(name, value.type and TensorType(dtype, value.type.shape), format=value.format)


def cast_node(x: Value, result: Value) -> Node:
    assert result.type is not None
    type_id = Graph.constant([dtypes.to_id(result.type.dtype)], dtypes.INT32, f"{result.name}/type")
    return Node(create("Cast", {}), [x, type_id], [result], result.name)


def drop_idle_casts(graph: Graph) -> None:
    """Remove each Cast to the type that its input has. A returned tensor keeps its name."""
    for result in [node.outputs[0] for node in graph.nodes if node.op.primitive == "Cast"]:
        node = graph.producer(result)
        assert node is not None
        x = node.inputs[0]
        if dtype_of(x) != dtype_of(result):
            continue
        if graph.returns(result):
            if graph.producer(x) is None or graph.returns(x):
                continue
            x.name, x.format = result.name, result.format
        graph.remove(node)
        graph.substitute({result: x})
