"""Element-wise arithmetic."""

from __future__ import annotations

import numpy as np

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source, Untranslatable
from ohai.format.onnx.registry import FLOATS, NUMBERS, rule
from ohai.format.onnx.rules.activation import fused
from ohai.graph import Operator
from ohai.ops import arithmetic as ops
from ohai.ops.attributes import ActivationType, EltwiseMode

_BINARY: dict[type[Operator], str] = {
    ops.AddFusion: "Add",
    ops.BiasAdd: "Add",
    ops.DivFusion: "Div",
    ops.Maximum: "Max",
    ops.Minimum: "Min",
    ops.MulFusion: "Mul",
    ops.RealDiv: "Div",
    ops.SubFusion: "Sub",
}
_ELTWISE = {EltwiseMode.PROD: "Mul", EltwiseMode.SUM: "Add", EltwiseMode.MAXIMUM: "Max"}


def scaled(b: OnnxBuilder, x: OnnxTensor, scale: float, shift: float) -> Source:
    product = x if scale == 1 else b.op("Mul", x, x.scalar(scale))
    return product if shift == 0 else b.op("Add", product, x.scalar(shift))


@rule(*_BINARY, types=NUMBERS)
def binary(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, y: OnnxTensor) -> Source:
    kind = _BINARY[type(op)]
    if kind == "Div":
        _require_safe_divisor(b, y)
    activation = getattr(op, "activation_type", ActivationType.NO_ACTIVATION)
    return fused(b, b.op(kind, x, y), x, activation)


@rule(ops.Eltwise, types=NUMBERS)
def eltwise(
    b: OnnxBuilder, op: ops.Eltwise, results: Results, x: OnnxTensor, y: OnnxTensor
) -> Source:
    return b.op(_ELTWISE[op.mode], x, y)


@rule(ops.AddN, types=NUMBERS)
def add_n(
    b: OnnxBuilder, op: Operator, results: Results, first: OnnxTensor, *others: OnnxTensor
) -> Source:
    total: Source = first
    for term in others:
        total = b.op("Add", total, term)
    return total


@rule(ops.SquaredDifference, types=NUMBERS)
def squared_difference(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, y: OnnxTensor
) -> Source:
    difference = b.op("Sub", x, y)
    return b.op("Mul", difference, difference)


@rule(ops.FloorDiv, types=NUMBERS)
def floor_div(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, y: OnnxTensor
) -> Source:
    if x.dtype.kind == "f":
        return b.op("Floor", b.op("Div", x, y))
    _require_safe_divisor(b, y)
    misses = _has_other_sign(b, b.op("Mod", x, y, fmod=1), y)
    return b.op("Sub", b.op("Div", x, y), b.cast(misses, x.dtype))


@rule(ops.Mod, ops.FloorMod, types=NUMBERS)
def remainder(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, y: OnnxTensor
) -> Source:
    _require_safe_divisor(b, y)
    truncated = b.op("Mod", x, y, fmod=1)
    if isinstance(op, ops.Mod):
        return truncated
    return b.op("Where", _has_other_sign(b, truncated, y), b.op("Add", truncated, y), truncated)


@rule(ops.PowFusion, types=FLOATS)
def power(
    b: OnnxBuilder, op: ops.PowFusion, results: Results, x: OnnxTensor, y: OnnxTensor
) -> Source:
    return b.op("Pow", scaled(b, x, op.scale, op.shift), b.cast(y, x.dtype))


@rule(ops.ScaleFusion, types=NUMBERS)
def scale(
    b: OnnxBuilder, op: ops.ScaleFusion, results: Results, x: OnnxTensor, *terms: OnnxTensor
) -> Source:
    y: Source = x
    for kind, term in zip(("Mul", "Add"), terms, strict=False):
        y = b.op(kind, y, b.reshape(term, op.aligned_shape(x.stand_in, term.operand)))
    return fused(b, y, x, op.activation_type)


def _has_other_sign(b: OnnxBuilder, remainder: Source, divisor: OnnxTensor) -> Source:
    return b.op("Less", b.op("Mul", remainder, b.op("Sign", divisor)), divisor.scalar(0))


def _require_safe_divisor(b: OnnxBuilder, y: OnnxTensor) -> None:
    """Dividing by 0, or the lowest integer by -1, is a processor fault that would end the host."""
    is_risky = not b.as_file if y.data is None else np.isin(y.data, (0, -1)).any()
    if y.dtype.kind != "f" and is_risky:
        raise Untranslatable("an integer divisor must be a constant other than 0 and -1")
