"""Activation functions, on their own or fused."""

from __future__ import annotations

import math

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    Untranslatable,
)
from ohai.format.onnx.registry import FLOATS, NUMBERS, rule
from ohai.ops.activation import GLU, Activation, Clip, Elu, LeakyRelu, PReLUFusion
from ohai.ops.attributes import ActivationType

_SAME_IN_ONNX = {
    ActivationType.ABS: "Abs",
    ActivationType.HSWISH: "HardSwish",
    ActivationType.SELU: "Selu",
    ActivationType.SIGMOID: "Sigmoid",
    ActivationType.SIGN: "Sign",
    ActivationType.SOFTPLUS: "Softplus",
    ActivationType.SOFTSIGN: "Softsign",
    ActivationType.TANH: "Tanh",
}
_WITH_ALPHA = {
    ActivationType.ELU: "Elu",
    ActivationType.LEAKY_RELU: "LeakyRelu",
    ActivationType.THRESHOLDRELU: "ThresholdedRelu",
}


def fused(b: OnnxBuilder, x: Source, like: OnnxTensor, kind: ActivationType) -> Source:
    """Apply another operator's `activation_type` to x, which has the element type of `like`."""
    return _activate(b, Activation(activation_type=kind), x, like)


@rule(Activation, types=NUMBERS)
def activation(b: OnnxBuilder, op: Activation, results: Results, x: OnnxTensor) -> Source:
    return _activate(b, op, x, x)


@rule(LeakyRelu, types=FLOATS)
def leaky_relu(b: OnnxBuilder, op: LeakyRelu, results: Results, x: OnnxTensor) -> Source:
    return b.op("LeakyRelu", x, alpha=float(op.negative_slope))


@rule(Elu, types=FLOATS)
def elu(b: OnnxBuilder, op: Elu, results: Results, x: OnnxTensor) -> Source:
    return b.op("Elu", x, alpha=float(op.alpha))


@rule(Clip, types=NUMBERS)
def clip(b: OnnxBuilder, op: Clip, results: Results, x: OnnxTensor, *given: OnnxTensor) -> Source:
    bounds = [op.min, op.max]
    for index, bound in enumerate(given):
        if 0 not in bound.dims:
            bounds[index] = bound.values.item()
    return _clamp(b, x, x, *bounds)


@rule(PReLUFusion, types=FLOATS)
def prelu(
    b: OnnxBuilder, op: PReLUFusion, results: Results, x: OnnxTensor, slope: OnnxTensor
) -> Source:
    # At full rank, because some runtimes line a vector up with axis 1.
    shape = op.aligned_shape(x.stand_in, slope.operand)
    return b.op("PRelu", x, b.reshape(slope, (1,) * (x.rank - len(shape)) + shape))


@rule(GLU, types=FLOATS)
def glu(b: OnnxBuilder, op: GLU, results: Results, x: OnnxTensor) -> Source:
    signal, gate = b.multi("Split", 2, x, axis=op.axis)
    return b.op("Mul", signal, b.op("Sigmoid", gate))


def _activate(b: OnnxBuilder, op: Activation, x: Source, like: OnnxTensor) -> Source:
    kind = op.activation_type
    if op.bounds:
        return _clamp(b, x, like, *op.bounds)
    if kind in _SAME_IN_ONNX:
        return b.op(_SAME_IN_ONNX[kind], x)
    if kind in _WITH_ALPHA:
        return b.op(_WITH_ALPHA[kind], x, alpha=float(op.alpha))
    if kind == ActivationType.HSIGMOID:
        return b.op("HardSigmoid", x, alpha=1 / 6, beta=0.5)
    if kind == ActivationType.SWISH:
        return b.op("Mul", x, b.op("Sigmoid", x))
    if kind == ActivationType.FAST_GELU:
        return b.op("Mul", x, b.op("Sigmoid", b.op("Mul", x, like.scalar(1.702))))
    if kind == ActivationType.GELU:
        return _gelu(b, x, like, op.approximate)
    raise Untranslatable(f"activation {int(kind)} has no translation to ONNX")


def _gelu(b: OnnxBuilder, x: Source, like: OnnxTensor, approximate: bool) -> Source:
    """In the form that runtimes recognise and fuse."""
    if approximate:
        cube = b.op("Mul", b.op("Pow", x, like.scalar(3)), like.scalar(0.044715))
        inner = b.op("Mul", b.op("Add", x, cube), like.scalar(math.sqrt(2 / math.pi)))
        curve = b.op("Tanh", inner)
    else:
        curve = b.op("Erf", b.op("Div", x, like.scalar(math.sqrt(2))))
    return b.op("Mul", b.op("Mul", x, b.op("Add", curve, like.scalar(1))), like.scalar(0.5))


def _clamp(b: OnnxBuilder, x: Source, like: OnnxTensor, low: float, high: float) -> Source:
    if like.dtype.kind == "f":
        if (low, high) == (0, math.inf):
            return b.op("Relu", x)
        if -math.inf < low <= high < math.inf:
            return b.op("Clip", x, like.scalar(low), like.scalar(high))
        least, most = -math.inf, math.inf
    else:
        least, most = np.iinfo(like.dtype).min, np.iinfo(like.dtype).max
    if low > least:
        x = b.op("Max", x, like.scalar(min(low, most)))
    return b.op("Min", x, like.scalar(max(high, least))) if high < most else x
