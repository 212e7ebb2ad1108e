"""Folds along axes."""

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
