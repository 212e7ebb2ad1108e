"""Comparisons and logic."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source
from ohai.format.onnx.registry import FLOATS, NUMBERS, rule
from ohai.graph import Operator, dtypes
from ohai.ops import comparison

_COMPARISONS: dict[type[Operator], str] = {
    comparison.Equal: "Equal",
    comparison.Greater: "Greater",
    comparison.GreaterEqual: "GreaterOrEqual",
    comparison.Less: "Less",
    comparison.LessEqual: "LessOrEqual",
}


@rule(*_COMPARISONS, types=NUMBERS)
def compare(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, y: OnnxTensor) -> Source:
    return b.op(_COMPARISONS[type(op)], x, y)


@rule(comparison.NotEqual, types=NUMBERS | {dtypes.BOOL})
def not_equal(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, y: OnnxTensor
) -> Source:
    return b.op("Not", b.op("Equal", x, y))


@rule(comparison.LogicalAnd, types=FLOATS | {dtypes.BOOL})  # On integers it is bitwise.
@rule(comparison.LogicalOr)
def logical(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, y: OnnxTensor) -> Source:
    truth = b.op(op.primitive.removeprefix("Logical"), b.truth(x), b.truth(y))
    return b.from_truth(truth, x.dtype)
