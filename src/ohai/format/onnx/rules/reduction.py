"""Folds along axes, and choosing the best elements."""

from __future__ import annotations

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    Untranslatable,
    int64s,
)
from ohai.format.onnx.registry import FLOATS, NUMBERS, require_type, rule
from ohai.graph import Operator, Shape, dtypes
from ohai.ops.attributes import ReduceMode
from ohai.ops.reduction import All, CumSum, ReduceFusion
from ohai.ops.selection import ArgExtreme, TopKFusion
from ohai.ops.softmax import LogSoftmax, Softmax

_REDUCTIONS = {
    ReduceMode.ReduceASum: "ReduceL1",
    ReduceMode.ReduceL2: "ReduceL2",
    ReduceMode.ReduceMax: "ReduceMax",
    ReduceMode.ReduceMean: "ReduceMean",
    ReduceMode.ReduceMin: "ReduceMin",
    ReduceMode.ReduceProd: "ReduceProd",
    ReduceMode.ReduceSum: "ReduceSum",
    ReduceMode.ReduceSumSquare: "ReduceSumSquare",
}
_EXACT_ON_INTEGERS = ("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum")


def reduced(b: OnnxBuilder, kind: str, x: Source, axes: Shape, keep: bool = True) -> Source:
    if kind == "ReduceSum":  # The one that takes its axes as an input in this opset.
        return b.op(kind, x, int64s(axes), keepdims=int(keep))
    return b.op(kind, x, axes=axes, keepdims=int(keep))


@rule(ReduceFusion)
def reduce(
    b: OnnxBuilder, op: ReduceFusion, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    axes = op.reduced_axes(x.stand_in, *(tensor.operand for tensor in given))
    keep = results[0].rank == x.rank
    if not axes:
        raise Untranslatable("it reduces a scalar")
    if op.multiplier != 1:
        require_type(x, FLOATS)
    if op.mode == ReduceMode.ReduceAll:
        least = reduced(b, "ReduceMin", b.cast(b.truth(x), dtypes.INT32), axes, keep)
        result = b.cast(least, x.dtype)
    else:
        kind = _REDUCTIONS[op.mode]
        require_type(x, NUMBERS if kind in _EXACT_ON_INTEGERS else FLOATS)
        result = reduced(b, kind, x, axes, keep)
    return result if op.multiplier == 1 else b.op("Mul", result, x.scalar(op.multiplier))


@rule(All)
def all_true(b: OnnxBuilder, op: Operator, results: Results, *inputs: OnnxTensor) -> Source:
    return reduce(b, ReduceFusion(mode=ReduceMode.ReduceAll), results, *inputs)


@rule(CumSum, types=NUMBERS)
def cumulative_sum(
    b: OnnxBuilder, op: CumSum, results: Results, x: OnnxTensor, axis: OnnxTensor
) -> Source:
    along = np.array(axis.values.item() % x.rank, np.int64)
    return b.op("CumSum", x, along, exclusive=int(op.exclusive), reverse=int(op.reverse))


@rule(Softmax, LogSoftmax, types=FLOATS)
def softmax(b: OnnxBuilder, op: Softmax | LogSoftmax, results: Results, x: OnnxTensor) -> Source:
    return b.op(op.primitive, x, axis=op.resolved_axis(x.rank))


@rule(ArgExtreme, types=NUMBERS)
def arg_extreme(b: OnnxBuilder, op: ArgExtreme, results: Results, x: OnnxTensor) -> list[Source]:
    axis, keep = op.axis % x.rank, results[0].rank == x.rank
    values: Source
    if op.top_k == 1:
        extreme = "Max" if op.largest else "Min"
        values = reduced(b, f"Reduce{extreme}", x, (axis,), keep)
        indices = b.op(f"Arg{extreme}", x, axis=axis, keepdims=int(keep))
    else:
        count = int64s([op.top_k])
        values, indices = b.multi("TopK", 2, x, count, axis=axis, largest=int(op.largest))
    return [values] if op.out_max_value else [b.cast(indices, dtypes.INT32), values]


@rule(TopKFusion, types=NUMBERS)
def top_k(
    b: OnnxBuilder, op: TopKFusion, results: Results, x: OnnxTensor, count: OnnxTensor
) -> list[Source]:
    if not op.sorted:
        raise Untranslatable("ONNX leaves the order of unsorted results open")
    k = b.reshape(b.cast(count, dtypes.INT64), (1,))
    values, indices = b.multi("TopK", 2, x, k, axis=op.axis % x.rank)
    return [values, b.cast(indices, dtypes.INT32)]
