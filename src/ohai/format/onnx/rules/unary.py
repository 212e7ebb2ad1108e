"""Functions of each element on its own."""

from __future__ import annotations

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
)
from ohai.format.onnx.registry import FLOATS, NUMBERS, rule
from ohai.format.onnx.rules.arithmetic import scaled
from ohai.graph import Operator, dtypes
from ohai.ops import unary


@rule(unary.Abs, unary.Neg, types=NUMBERS)
@rule(unary.Sin, unary.Cos, unary.Log, unary.Sqrt, unary.Reciprocal, unary.Erf, types=FLOATS)
def same_name(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.op(op.primitive, x)


@rule(unary.Rounding)
def rounding(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.op(op.primitive, x) if x.dtype.kind == "f" else x


@rule(unary.Square, types=NUMBERS)
def square(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.op("Mul", x, x)


@rule(unary.Rsqrt, types=FLOATS)
def rsqrt(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.op("Reciprocal", b.op("Sqrt", x))


@rule(unary.Log1p, types=FLOATS)
def log1p(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    """Near 0, where adding 1 would round x away, the series does better."""
    series = b.op("Mul", x, scaled(b, x, -0.5, 1))
    is_small = b.op("Less", b.op("Abs", x), x.scalar(0.005))
    return b.op("Where", is_small, series, b.op("Log", b.op("Add", x, x.scalar(1))))


@rule(unary.ExpFusion, types=FLOATS)
def exp(b: OnnxBuilder, op: unary.ExpFusion, results: Results, x: OnnxTensor) -> Source:
    return b.op("Exp", scaled(b, x, *op.exponent()))


@rule(unary.LogicalNot)
def logical_not(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.from_truth(b.op("Not", b.truth(x)), x.dtype)


@rule(unary.IsInf, types=FLOATS)
def is_inf(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.op("IsInf", x if x.dtype != dtypes.FLOAT16 else b.cast(x, dtypes.FLOAT32))


@rule(unary.IsFinite, types=FLOATS)
def is_finite(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.op("Not", b.op("Or", is_inf(b, op, results, x), b.op("IsNaN", x)))


@rule(unary.Cast)
def cast(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, type_id: OnnxTensor
) -> Source:
    target = results[0].dtype
    return b.truth(x) if target == dtypes.BOOL else b.cast(x, target)
