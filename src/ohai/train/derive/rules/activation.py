"""Gradients of activation functions."""

from __future__ import annotations

import math

from ohai.errors import UnsupportedError
from ohai.graph import Operator
from ohai.ops import activation
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import Minimum
from ohai.ops.attributes import ActivationType
from ohai.ops.elementwise_gradients import ActivationGrad
from ohai.ops.joining import Concat
from ohai.ops.shapes import resolve_axis
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term

_GELU_SLOPE = math.sqrt(2 / math.pi)
_GELU_CUBIC = 0.044715


def sigmoid(x: Term) -> Term:
    return x.apply(Activation(activation_type=ActivationType.SIGMOID))


def _leaky(dy: Term, x: Term, slope: float) -> Term:
    return dy.apply(ActivationGrad(activation_type=ActivationType.LEAKY_RELU, alpha=slope), x)


def _elu(dy: Term, x: Term, y: Term, alpha: float) -> Term:
    """Spelled out, because MindSpore Lite's own gradient of ELU is wrong."""
    positive = x > 0
    return dy * (positive + (1 - positive) * (y + alpha))


def _clamp(dy: Term, x: Term, y: Term) -> Term:
    return dy * y.equals(x)


def _gated(dy: Term, x: Term, gate: Term, slope: Term | float) -> Term:
    """Of `x * gate`, where `gate` is the sigmoid of a function with this `slope`."""
    return dy * (gate + x * gate * (1 - gate) * slope)


@gradient_of(Activation)
def _activation(op: Activation, out: Results, x: Term) -> Gradients:
    dy, y = out.dy, out.y
    primitive = ActivationGrad(activation_type=op.activation_type)
    match op.activation_type:
        case ActivationType.RELU:
            return dy.apply(primitive, y)
        case ActivationType.RELU6 | ActivationType.HSWISH | ActivationType.HSIGMOID:
            return dy.apply(primitive, x)
        case ActivationType.SIGMOID | ActivationType.TANH:
            return y.apply(primitive, dy)
        case ActivationType.GELU if not op.approximate:
            return dy.apply(primitive, x, y)
        case ActivationType.GELU:  # Its (1 + tanh(u)) / 2 is sigmoid(2u).
            square = x * x
            gate = sigmoid(x * (2 * _GELU_SLOPE) * (1 + _GELU_CUBIC * square))
            return _gated(dy, x, gate, 2 * _GELU_SLOPE * (1 + 3 * _GELU_CUBIC * square))
        case ActivationType.SWISH:
            return _gated(dy, x, sigmoid(x), 1)
        case ActivationType.SOFTPLUS:
            return dy * sigmoid(x)
        case ActivationType.LEAKY_RELU:
            return _leaky(dy, x, op.alpha)
        case ActivationType.ELU:
            return _elu(dy, x, y, op.alpha)
        case _ if op.bounds:
            return _clamp(dy, x, y)
    raise UnsupportedError(f"Activation {ActivationType(op.activation_type).name}")


@gradient_of(activation.LeakyRelu)
def _leaky_relu(op: activation.LeakyRelu, out: Results, x: Term) -> Gradients:
    return _leaky(out.dy, x, op.negative_slope)


@gradient_of(activation.Elu)
def _elu_primitive(op: activation.Elu, out: Results, x: Term) -> Gradients:
    return _elu(out.dy, x, out.y, op.alpha)


@gradient_of(activation.Clip)
def _clip(op: Operator, out: Results, x: Term, *bounds: Term) -> Gradients:
    return _clamp(out.dy, x, out.y)


@gradient_of(activation.PReLUFusion)
def _prelu(op: activation.PReLUFusion, out: Results, x: Term, slope: Term) -> Gradients:
    shape = op.aligned_shape(x.type, slope.type)
    dx = out.dy * (1 + (x < 0) * (slope.reshape(shape or (1,)) - 1))
    return dx, (out.dy * x.apply(Minimum(), 0)).sum_to(shape)


@gradient_of(activation.GLU)
def _glu(op: activation.GLU, out: Results, x: Term) -> Gradients:
    axis = resolve_axis(op.axis, x.rank)
    start = [size if at == axis else 0 for at, size in enumerate(out.y.shape)]
    gate = sigmoid(x.crop(start, out.y.shape))
    return (out.dy * gate).apply(Concat(axis=axis), out.dy * out.y * (1 - gate))
