"""Operands whose rank only a run tells, as after a Squeeze of a dynamic axis.

Some operators take one rank only, which settles it. For others, the primitive counts the axes.
"""

from __future__ import annotations

from collections.abc import Sequence

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import matmul
from ohai.converter.algebra.movement import cut, size
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import UNKNOWN_RANK, Tensor
from ohai.converter.onnx.rules import softmax
from ohai.converter.onnx.rules.reduction import MODES
from ohai.converter.onnx.rules.registry import RULES, Rule, SourceNode
from ohai.errors import UnsupportedError
from ohai.graph import dtypes
from ohai.ops import generation
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat
from ohai.ops.reduction import ReduceFusion
from ohai.ops.reshaping import Squeeze, Unsqueeze
from ohai.ops.slicing import StridedSlice

_FIXED_RANKS = {"Gemm": 2, "GRU": 3, "LSTM": 3, "RNN": 3, "DepthToSpace": 4, "SpaceToDepth": 4}

Operands = Sequence[Tensor | None]


def adapted(node: SourceNode, inputs: Operands) -> tuple[Rule, Operands]:
    """The rule for `node`, and the operands to give it."""
    usual, x = RULES[node.op_type], inputs[0] if inputs else None
    if x is None or all(operand is None or operand.has_rank for operand in inputs):
        return usual, inputs
    if not x.has_rank and (rank := _needed_rank(node, inputs)) is not None:
        return usual, [Tensor(x.builder, x.value, x.dtype, symbols.fresh_shape(rank)), *inputs[1:]]
    return _WITHOUT_RANK.get(node.op_type, usual), inputs


def _needed_rank(node: SourceNode, inputs: Operands) -> int | None:
    match node.op_type:
        case "Conv" | "ConvTranspose" if (weights := inputs[1]) is not None:
            return weights.rank
        case "AveragePool" | "LpPool" | "MaxPool":
            return len(node["kernel_shape"]) + 2
        case "Transpose" if order := node.get("perm"):
            return len(order)
    return _FIXED_RANKS.get(node.op_type)


def _require(is_served: object) -> None:
    if not is_served:
        raise UnsupportedError(UNKNOWN_RANK)


def _axes(node: SourceNode, given: Tensor | None) -> tuple[int, ...]:
    axes = node.parameter("axes", given)
    return () if axes is None else axes.ints("the axes")


def _shape(node: SourceNode, x: Tensor) -> Tensor:
    return node.builder.emit(
        generation.Shape(), x, shape=symbols.fresh_shape(1), dtype=dtypes.INT32
    )


def _unit_axes(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    listed = tuple(sorted(_axes(node, axes)))
    return x.apply(Squeeze(axis=listed) if node.op_type == "Squeeze" else Unsqueeze(axis=listed))


def _product(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    _require(b.rank == 2)
    rows = matmul(reshape(a, [-1, size(b, 0)]), b)
    return reshape(rows, [cut(_shape(node, a), 0, 0, -1), size(b, 1)])


def _softmax(node: SourceNode, x: Tensor) -> Tensor:
    axis = node["axis"]
    _require(node.version >= 13 or axis == -1)
    return x.apply(softmax.operator_of(node, axis))


def _reduction(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    listed = _axes(node, axes)
    _require(listed and x.dtype != dtypes.BOOL)
    node.ignore("noop_with_empty_axes")
    mode, keep = MODES[node.op_type], bool(node["keepdims"])
    return x.apply(ReduceFusion(mode=mode, keep_dims=keep), listed)


def _gather(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    return node.builder.emit(Gather(), x, indices, [node["axis"]], shape=None)


def _concat(node: SourceNode, *parts: Tensor) -> Tensor:
    return node.builder.emit(Concat(axis=node.get("axis", 1)), *parts, shape=None)


def _slice(
    node: SourceNode,
    x: Tensor,
    starts: Tensor | None = None,
    ends: Tensor | None = None,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    starts, ends = node.parameter("starts", starts), node.parameter("ends", ends)
    if starts is None or ends is None:
        raise ValueError("it has no starts or no ends")
    count = len(starts.entries())
    strides = (1,) * count if steps is None else steps.ints("the steps")
    _require(min(strides) > 0)
    return x.apply(StridedSlice(), starts, ends, _axes(node, axes) or range(count), strides)


_WITHOUT_RANK: dict[str, Rule] = {
    "Concat": _concat,
    "Gather": _gather,
    "MatMul": _product,
    "Shape": _shape,
    "Slice": _slice,
    **dict.fromkeys(("Squeeze", "Unsqueeze"), _unit_axes),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    **dict.fromkeys(MODES, _reduction),
}
