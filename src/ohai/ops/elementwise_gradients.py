"""Gradients of activations and arithmetic. `dy` is the gradient of the forward result `y`."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.ops.attributes import ActivationType
from ohai.ops.erf import erf
from ohai.ops.losses import require_alike
from ohai.ops.registry import operator
from ohai.ops.shapes import broadcast, require_same_dtype, require_size


def broadcast_axes(shape: Shape, operand: Shape) -> Shape:
    """The axes of `shape` along which a tensor of shape `operand` is repeated."""
    padded = (1,) * (len(shape) - len(operand)) + operand
    return tuple(axis for axis, size in enumerate(shape) if size != padded[axis])


def _sum_to(gradient: Array, operand: Array) -> Array:
    total = gradient.sum(broadcast_axes(gradient.shape, operand.shape))
    return np.reshape(total, operand.shape)


class _UnaryGradient(Operator):
    """Takes `dy` and one tensor of the forward pass, in an order that each primitive fixes."""

    kinds: ClassVar[str] = "f"

    @property
    def dy_position(self) -> int:
        return 0

    def infer(self, first: Operand, second: Operand) -> TensorType:
        require_alike(first, **{"the second input": second})
        return first

    def reference(self, *inputs: Array) -> Array:
        dy, saved = inputs[self.dy_position], inputs[1 - self.dy_position]
        return np.reshape(self.gradient(dy.reshape(saved.shape), saved), inputs[0].shape)

    def gradient(self, dy: Array, saved: Array, /) -> Array:
        raise NotImplementedError


class _SavedFirst(_UnaryGradient):
    @property
    def dy_position(self) -> int:
        return 1


@operator
class ActivationGrad(_UnaryGradient):
    """The saved tensor is the result for RELU, ELU, SIGMOID and TANH, and otherwise the input."""

    activation_type: ActivationType = ActivationType.NO_ACTIVATION
    alpha: float = 0.0

    SUPPORTED: ClassVar[frozenset[ActivationType]] = frozenset(
        {
            ActivationType.RELU,
            ActivationType.RELU6,
            ActivationType.LEAKY_RELU,
            ActivationType.SIGMOID,
            ActivationType.TANH,
            ActivationType.HSWISH,
            ActivationType.HSIGMOID,
            ActivationType.ELU,
            ActivationType.GELU,
        }
    )

    @property
    def dy_position(self) -> int:
        return int(self.activation_type in (ActivationType.SIGMOID, ActivationType.TANH))

    def infer(self, first: Operand, second: Operand, y: Operand | None = None) -> TensorType:
        if self.activation_type not in self.SUPPORTED:
            name = getattr(self.activation_type, "name", self.activation_type)
            raise BadAttribute(f"activation {name} has no gradient")
        return super().infer(first, second)

    def gradient(self, dy: Array, saved: Array, /) -> Array:
        x = y = saved
        match self.activation_type:
            case ActivationType.RELU:
                return np.where(y > 0, dy, 0)
            case ActivationType.RELU6:
                return np.where((x > 0) & (x <= 6), dy, 0)
            case ActivationType.LEAKY_RELU:
                return np.where(x > 0, dy, self.alpha * dy)
            case ActivationType.SIGMOID:
                return np.asarray(dy * y * (1 - y))
            case ActivationType.TANH:
                return np.asarray(dy * (1 - y * y))
            case ActivationType.HSWISH:
                return np.where(x < -3, 0, np.where(x > 3, dy, dy * (2 * x + 3) / 6))
            case ActivationType.HSIGMOID:
                return np.where(np.abs(x) <= 3, dy / 6, 0)
            case ActivationType.ELU:
                # Converters leave alpha out here, and MindSpore's is always 1.
                return np.where(y > 0, dy, dy * (y + (self.alpha or 1)))
            case _:
                cumulative = (1 + erf(x * math.sqrt(0.5))) / 2
                density = np.exp(-x * x / 2) / math.sqrt(2 * math.pi)
                return np.asarray(dy * (cumulative + x * density))


@operator
class AbsGrad(_SavedFirst):
    def gradient(self, dy: Array, x: Array, /) -> Array:
        return np.asarray(np.sign(x) * dy)


@operator
class SqrtGrad(_SavedFirst):
    def gradient(self, dy: Array, y: Array, /) -> Array:
        return np.asarray(dy / (2 * y))


@operator
class RsqrtGrad(_SavedFirst):
    def gradient(self, dy: Array, y: Array, /) -> Array:
        return np.asarray(-0.5 * dy * y * y * y)


@operator
class LogGrad(_UnaryGradient):
    def gradient(self, dy: Array, x: Array, /) -> Array:
        return dy / x


@operator
class PowerGrad(_UnaryGradient):
    power: float = 0.0
    scale: float = 0.0
    shift: float = 0.0

    def gradient(self, dy: Array, x: Array, /) -> Array:
        if self.power == 0:  # The formula would give 0 times infinity where the base is 0.
            return np.zeros_like(dy)
        base = self.scale * x + self.shift
        return np.asarray(dy * (self.power * self.scale) * base ** (self.power - 1))


@operator
class NegGrad(Operator):
    kinds: ClassVar[str] = "f"

    def infer(self, dy: Operand) -> TensorType:
        return dy

    def reference(self, dy: Array) -> Array:
        return -dy


@operator
class BiasAddGrad(Operator):
    kinds: ClassVar[str] = "f"

    def infer(self, dy: Operand) -> TensorType:
        if dy.rank == 0:
            raise ShapeError(f"dy needs a channel axis, and is {dy}")
        return dy.with_shape(dy.shape[-1:])

    def reference(self, dy: Array) -> Array:
        return np.asarray(dy.sum(tuple(range(dy.ndim - 1))))


class _BinaryGradient(Operator):
    """Gives the gradients of both operands, each summed over the axes where it was broadcast."""

    kinds: ClassVar[str] = "f"

    def infer(self, dy: Operand, a: Operand, b: Operand, /) -> list[TensorType]:
        require_same_dtype(dy, a, b)
        require_size(dy, math.prod(broadcast(a.shape, b.shape)), "dy")
        return [a, b]

    def reference(self, dy: Array, a: Array, b: Array, /) -> list[Array]:
        da, db = self.gradients(dy.reshape(broadcast(a.shape, b.shape)), a, b)
        return [_sum_to(da, a), _sum_to(db, b)]

    def gradients(self, dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
        raise NotImplementedError


@operator
class AddGrad(_BinaryGradient):
    def gradients(self, dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
        return dy, dy


@operator
class SubGrad(_BinaryGradient):
    def gradients(self, dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
        return dy, -dy


@operator
class MulGrad(_BinaryGradient):
    def gradients(self, dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
        return dy * b, dy * a


@operator
class DivGrad(_BinaryGradient):
    def gradients(self, dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
        da = dy / b
        return da, -da * a / b


class _ExtremumGradient(_BinaryGradient):
    """Takes `dy` last. It goes to the winner, and to `b` on a tie."""

    wins: ClassVar[np.ufunc]

    grad_x: bool = False
    grad_y: bool = False

    def infer(self, a: Operand, b: Operand, dy: Operand, /) -> list[TensorType]:
        return super().infer(dy, a, b)

    def reference(self, a: Array, b: Array, dy: Array, /) -> list[Array]:
        return super().reference(dy, a, b)

    def gradients(self, dy: Array, a: Array, b: Array) -> tuple[Array, Array]:
        a_wins = self.wins(a, b)
        return np.where(a_wins, dy, 0), np.where(a_wins, 0, dy)


@operator
class MaximumGrad(_ExtremumGradient):
    wins: ClassVar[np.ufunc] = np.greater


@operator
class MinimumGrad(_ExtremumGradient):
    wins: ClassVar[np.ufunc] = np.less
