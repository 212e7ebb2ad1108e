"""What each primitive does with each of its inputs, as far as their width is concerned."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import DType, Graph, Node, Operator, TensorType, Value, dtypes
from ohai.ops import generation
from ohai.ops.arithmetic import (
    AddFusion,
    DivFusion,
    FloorDiv,
    FloorMod,
    Maximum,
    Minimum,
    Mod,
    MulFusion,
    PowFusion,
    SubFusion,
)
from ohai.ops.comparison import Equal, Greater, GreaterEqual, Less, LessEqual, LogicalAnd, NotEqual
from ohai.ops.expanding import BroadcastTo, PadFusion, TileFusion
from ohai.ops.generation import ConstantOfShape
from ohai.ops.image import Resize
from ohai.ops.indexing import Gather, GatherD, GatherNd, ReverseSequence
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.random import UniformReal
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.ops.reshaping import ExpandDims, Flatten, Reshape, Squeeze, Unsqueeze
from ohai.ops.scatter import ScatterNdUpdate, TensorScatterAdd
from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, TopKFusion, Tril, Triu, Where
from ohai.ops.slicing import ReverseV2, Split, StridedSlice
from ohai.ops.unary import Abs, Cast, Neg

_FIRST, _TWO, _ALL = slice(1), slice(2), slice(None)

# Each element of their results is an element of one of these inputs.
_MOVES: dict[type[Operator], slice] = {
    **dict.fromkeys((BroadcastTo, ExpandDims, Flatten, Gather, GatherD), _FIRST),
    **dict.fromkeys((GatherNd, Reshape, ReverseSequence, ReverseV2, Split), _FIRST),
    **dict.fromkeys((Squeeze, StridedSlice, TileFusion, Transpose, Unsqueeze), _FIRST),
    **dict.fromkeys((Tril, Triu), _FIRST),
    **dict.fromkeys((PadFusion, ScatterNdUpdate), slice(0, None, 2)),
    Concat: _ALL,
    Where: slice(1, None),
}
COMPARISONS = (Equal, NotEqual, Less, LessEqual, Greater, GreaterEqual)
_COMPUTATIONS: dict[type[Operator], slice] = {
    **dict.fromkeys((Abs, ArgMaxFusion, ArgMinFusion, Cast, CumSum, Neg), _FIRST),
    **dict.fromkeys((ReduceFusion, TopKFusion), _FIRST),
    **dict.fromkeys((AddFusion, SubFusion, MulFusion, MatMulFusion, PowFusion), _TWO),
    **dict.fromkeys((DivFusion, FloorDiv, FloorMod, Mod, Maximum, Minimum), _TWO),
    **dict.fromkeys((LogicalAnd, *COMPARISONS), _TWO),
    TensorScatterAdd: slice(0, None, 2),
}
# The input that holds sizes or indices. If the source runs at all, those fit in int32.
_SIZES: dict[type[Operator], int] = {
    **dict.fromkeys((BroadcastTo, Gather, GatherNd, PadFusion, Reshape, Resize), 1),
    **dict.fromkeys((ScatterNdUpdate, TensorScatterAdd, TileFusion, TopKFusion), 1),
    **dict.fromkeys((ConstantOfShape, UniformReal), 0),
    GatherD: 2,
}


def is_move(node: Node) -> bool:
    return type(node.op) in _MOVES and bool(data_positions(node))


def data_positions(node: Node) -> range:
    """The inputs that may be of any type, as long as they have the same."""
    kind = type(node.op)
    return range(len(node.inputs))[_MOVES.get(kind) or _COMPUTATIONS.get(kind, slice(0))]


def data_inputs(node: Node) -> list[Value]:
    return [node.inputs[position] for position in data_positions(node)]


def takes_sizes(node: Node, position: int) -> bool:
    """Or reads nothing of that input but its shape."""
    return isinstance(node.op, generation.Shape) or _SIZES.get(type(node.op)) == position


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
    return Node(Cast(), [x, type_id], [result], result.name)


def drop_idle_casts(graph: Graph) -> None:
    """Remove each Cast to the type that its input has. A returned tensor keeps its name."""
    for result in [node.outputs[0] for node in graph.nodes if isinstance(node.op, Cast)]:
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
