"""Activation functions, on their own or fused into the end of another operator."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, DType, Format, Operand, Operator, Shape, TensorType
from ohai.ops.attributes import ActivationType
from ohai.ops.erf import erf
from ohai.ops.registry import operator
from ohai.ops.shapes import (
    require_broadcasts_to,
    require_one_number,
    require_same_dtype,
    resolve_axis,
    with_size,
)
from ohai.ops.unary import Unary
from ohai.support.text import dims

# Converters write FLT_MIN, the smallest positive float, where they mean the lowest one.
_NO_LOWER_BOUND = 2.0**-126
_SELU_ALPHA = 1.6732632423543772
_SELU_SCALE = 1.0507009873554805

_CLAMPS = {
    ActivationType.NO_ACTIVATION: (-math.inf, math.inf),
    ActivationType.LINEAR: (-math.inf, math.inf),
    ActivationType.RELU: (0.0, math.inf),
    ActivationType.RELU6: (0.0, 6.0),
    ActivationType.RELU1: (-1.0, 1.0),
}
_EXACT_ON_INTEGERS = {*_CLAMPS, ActivationType.HARD_TANH, ActivationType.ABS, ActivationType.SIGN}
_WITH_PARAMETERS = {
    ActivationType.ELU,
    ActivationType.LEAKY_RELU,
    ActivationType.THRESHOLDRELU,
    ActivationType.HARD_TANH,
}
_MEANINGFUL = set(ActivationType) - {ActivationType.UNKNOWN}


def activate(x: Array, activation_type: ActivationType) -> Array:
    """Apply another operator's fused activation. `x` is left as it is, and may be returned."""
    if activation_type == ActivationType.NO_ACTIVATION:
        return x
    return Activation(activation_type=activation_type).reference(x)


def check_fused(activation_type: ActivationType, result: TensorType) -> None:
    """For shape rules: refuse what `activate` cannot apply to `result`."""
    if activation_type == ActivationType.NO_ACTIVATION:
        return
    if activation_type in _WITH_PARAMETERS:
        name = ActivationType(activation_type).name
        raise BadAttribute(f"activation {name} has parameters, so it needs a node of its own")
    _check_applies(activation_type, result)


def _check_applies(activation_type: ActivationType, x: TensorType) -> None:
    if activation_type not in _MEANINGFUL:
        raise BadAttribute(f"activation_type {int(activation_type)} names no function")
    if x.dtype.kind not in ("iuf" if activation_type in _EXACT_ON_INTEGERS else "f"):
        raise ShapeError(f"activation {ActivationType(activation_type).name} cannot take {x}")


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def clamp(x: Array, low: float, high: float) -> Array:
    """NaN stays NaN, and `high` wins if the bounds cross."""
    return np.asarray(np.clip(x, _saturated(low, x.dtype), _saturated(high, x.dtype)))


def _saturated(bound: float, dtype: DType) -> Any:
    if dtype.kind == "f":
        return dtype.type(bound)
    extremes = np.iinfo(dtype)
    return dtype.type(min(max(bound, extremes.min), extremes.max))


def _leaky_relu(x: Array, slope: Array | float) -> Array:
    return np.where(x < 0, x * slope, x)


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _hard_sigmoid(x: Array) -> Array:
    return clamp(x + 3, 0, 6) / 6


def _gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        curve = np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        curve = erf(x * math.sqrt(0.5))
    return np.asarray(0.5 * x * (1 + curve))


@operator
class Activation(Unary):
    kinds: ClassVar[str] = "iuf"

    activation_type: ActivationType = ActivationType.NO_ACTIVATION
    alpha: float = 0.0
    min_val: float = 0.0
    max_val: float = 0.0
    approximate: bool = False

    @property
    def bounds(self) -> tuple[float, float] | None:
        """The lowest and highest result, if this activation does nothing but clamp."""
        if self.activation_type != ActivationType.HARD_TANH:
            return _CLAMPS.get(self.activation_type)
        unbounded = math.isclose(self.min_val, _NO_LOWER_BOUND, rel_tol=1e-7)
        return (-math.inf if unbounded else self.min_val), self.max_val

    def infer(self, x: Operand) -> TensorType:
        _check_applies(self.activation_type, x)
        return x

    def reference(self, x: Array) -> Array:
        if bounds := self.bounds:
            return clamp(x, *bounds)
        return np.asarray(self._curve(x), x.dtype)

    def _curve(self, x: Array) -> Any:
        match self.activation_type:
            case ActivationType.ABS:
                return np.abs(x)
            case ActivationType.SIGN:
                return np.sign(x)
            case ActivationType.SIGMOID:
                return sigmoid(x)
            case ActivationType.TANH:
                return np.tanh(x)
            case ActivationType.LEAKY_RELU:
                return _leaky_relu(x, self.alpha)
            case ActivationType.THRESHOLDRELU:
                return np.where(x > self.alpha, x, 0)
            case ActivationType.ELU:
                return _elu(x, self.alpha)
            case ActivationType.SELU:
                return _SELU_SCALE * _elu(x, _SELU_ALPHA)
            case ActivationType.SOFTSIGN:
                return x / (1 + np.abs(x))
            case ActivationType.SOFTPLUS:
                return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
            case ActivationType.HSIGMOID:
                return _hard_sigmoid(x)
            case ActivationType.HSWISH:
                return x * _hard_sigmoid(x)
            case ActivationType.SWISH:
                return x * sigmoid(x)
            case ActivationType.GELU:
                return _gelu(x, self.approximate)
            case ActivationType.FAST_GELU:
                return x * sigmoid(1.702 * x)
        raise BadAttribute(f"activation_type {int(self.activation_type)} names no function")


@operator
class LeakyRelu(Unary):
    negative_slope: float = 0.0

    def reference(self, x: Array) -> Array:
        return _leaky_relu(x, self.negative_slope)


@operator
class Elu(Unary):
    alpha: float = 0.0

    def reference(self, x: Array) -> Array:
        return _elu(x, self.alpha)


@operator
class Clip(Operator):
    """A bound that is given as an input overrides the attribute, unless the input is empty."""

    kinds: ClassVar[str] = "iuf"
    flops_per_result: ClassVar[int] = 1

    max: float = 0.0
    min: float = 0.0

    def infer(
        self, x: Operand, low: Operand | None = None, high: Operand | None = None
    ) -> TensorType:
        for bound in (low, high):
            if bound is not None and bound.size:
                require_one_number(bound, "a bound")
        return x

    def reference(self, x: Array, low: Array | None = None, high: Array | None = None) -> Array:
        return clamp(
            x,
            low.item() if low is not None and low.size else self.min,
            high.item() if high is not None and high.size else self.max,
        )


@operator
class PReLUFusion(Operator):
    """The slope's size, not `channel_shared`, tells whether each channel has its own."""

    kinds: ClassVar[str] = "if"
    weight_inputs: ClassVar[tuple[int, ...]] = (1,)
    flops_per_result: ClassVar[int] = 1

    channel_shared: bool = False
    layout: Format = Format.NHWC  # Not in the schema: the input's label.

    def aligned_shape(self, x: TensorType, slope: TensorType) -> Shape:
        """The shape in which the slope broadcasts against x."""
        if slope.size == 1:
            return ()
        if slope.size in slope.shape:  # A vector, whichever axis it lies along.
            if self.layout == Format.NCHW and x.rank == 4 and x.shape[1] == slope.size:
                return (slope.size, 1, 1)
            if x.shape[-1:] == (slope.size,):
                return (slope.size,)
        require_broadcasts_to(slope.shape, x.shape, "the slope")
        return slope.shape

    def infer(self, x: Operand, slope: Operand) -> TensorType:
        require_same_dtype(x, slope)
        self.aligned_shape(x, slope)
        return x

    def reference(self, x: Array, slope: Array) -> Array:
        return _leaky_relu(x, slope.reshape(self.aligned_shape(Operand.of(x), Operand.of(slope))))


@operator
class GLU(Operator):
    """The first half along `axis`, gated by the sigmoid of the second."""

    kinds: ClassVar[str] = "f"
    flops_per_result: ClassVar[int] = 1

    axis: int = -1

    def infer(self, x: Operand) -> TensorType:
        axis = resolve_axis(self.axis, x.rank)
        if x.shape[axis] % 2:
            raise ShapeError(f"cannot halve axis {axis} of {dims(x.shape)}")
        return x.with_shape(with_size(x.shape, axis, x.shape[axis] // 2))

    def reference(self, x: Array) -> Array:
        signal, gate = np.split(x, 2, self.axis)
        return np.asarray(signal * sigmoid(gate))
