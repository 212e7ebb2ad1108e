"""Element-wise arithmetic on several tensors, with broadcasting."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ohai.errors import BadAttribute, RunError
from ohai.graph import Array, Format, Operand, Operator, Shape, TensorType
from ohai.ops.activation import activate, check_fused
from ohai.ops.attributes import ActivationType, EltwiseMode
from ohai.ops.registry import operator
from ohai.ops.shapes import (
    broadcast,
    require_broadcasts_to,
    require_numbers,
    require_same_dtype,
    resolve_axis,
)

_ELTWISE: dict[EltwiseMode, np.ufunc] = {
    EltwiseMode.PROD: np.multiply,
    EltwiseMode.SUM: np.add,
    EltwiseMode.MAXIMUM: np.maximum,
}


def divide(a: Array, b: Array) -> Array:
    """Integers round towards zero, as in C."""
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    return np.asarray((a - _remainder(a, b)) // b)


def _remainder(a: Array, b: Array) -> Array:
    return np.asarray(np.fmod(a, _divisor(b)))


def _divisor(b: Array) -> Array:
    if b.dtype.kind != "f" and not b.all():
        raise RunError("integer division by zero")
    return b


class Binary(Operator):
    """An element-wise operator of two inputs. A subclass names a `function` or has a reference."""

    kinds: ClassVar[str] = "iuf"
    function: ClassVar[Callable[..., Any]]
    is_elementwise: ClassVar[bool] = True
    flops_per_result: ClassVar[int] = 1

    def infer(self, a: Operand, b: Operand) -> TensorType:
        require_same_dtype(a, b)
        return a.with_shape(broadcast(a.shape, b.shape))

    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(type(self).function(a, b))


class FusedBinary(Binary):
    """A binary operator that ends in an activation."""

    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def infer(self, a: Operand, b: Operand) -> TensorType:
        result = super().infer(a, b)
        check_fused(self.activation_type, result)
        return result

    def reference(self, a: Array, b: Array) -> Array:
        return activate(super().reference(a, b), self.activation_type)


@operator
class AddFusion(FusedBinary):
    kinds: ClassVar[str] = "biuf"
    joins_weights: ClassVar[bool] = True
    function = np.add


@operator
class SubFusion(FusedBinary):
    function = np.subtract


@operator
class MulFusion(FusedBinary):
    kinds: ClassVar[str] = "biuf"
    joins_weights: ClassVar[bool] = True
    function = np.multiply


@operator
class DivFusion(FusedBinary):
    function = divide


@operator
class RealDiv(Binary):
    function = divide


@operator
class FloorDiv(Binary):
    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(np.floor(a / b) if a.dtype.kind == "f" else a // _divisor(b))


@operator
class FloorMod(Binary):
    """The result has the divisor's sign."""

    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(np.mod(a, _divisor(b)))


@operator
class Mod(Binary):
    """The result has the dividend's sign."""

    function = _remainder


@operator
class Maximum(Binary):
    kinds: ClassVar[str] = "biuf"
    function = np.maximum


@operator
class Minimum(Binary):
    kinds: ClassVar[str] = "biuf"
    function = np.minimum


@operator
class SquaredDifference(Binary):
    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(np.square(a - b))


@operator
class BiasAdd(Binary):
    """The bias lines up with the last axes, whatever `format` says."""

    weight_inputs: ClassVar[tuple[int, ...]] = (1,)
    function = np.add

    format: Format = Format.NCHW


@operator
class Eltwise(Binary):
    joins_weights: ClassVar[bool] = True

    mode: EltwiseMode = EltwiseMode.PROD

    def infer(self, a: Operand, b: Operand) -> TensorType:
        if self.mode not in _ELTWISE:
            raise BadAttribute(f"mode {int(self.mode)} is not PROD, SUM or MAXIMUM")
        return super().infer(a, b)

    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(_ELTWISE[self.mode](a, b))


@operator
class PowFusion(Binary):
    """`(scale * a + shift) ** b`, in the type of `a`. The exponent may be of another type."""

    scale: float = 1.0
    shift: float = 0.0

    def infer(self, a: Operand, b: Operand) -> TensorType:
        require_numbers(b)
        return a.with_shape(broadcast(a.shape, b.shape))

    def reference(self, a: Array, b: Array) -> Array:
        base = a if (self.scale, self.shift) == (1, 0) else a * self.scale + self.shift
        if a.dtype.kind == "f":
            return np.asarray(np.power(base, b.astype(a.dtype, copy=False)))
        if b.dtype.kind == "f" or (b < 0).any():  # numpy refuses negative integer powers.
            b = b.astype(np.float64)
        return np.asarray(np.power(base, b)).astype(a.dtype)


@operator
class AddN(Operator):
    kinds: ClassVar[str] = "iuf"
    is_elementwise: ClassVar[bool] = True
    flops_per_result: ClassVar[int] = 1

    def infer(self, first: Operand, *others: Operand) -> TensorType:
        require_same_dtype(first, *others)
        return first.with_shape(broadcast(first.shape, *(x.shape for x in others)))

    def reference(self, *terms: Array) -> Array:
        return np.asarray(functools.reduce(np.add, terms))


@operator
class ScaleFusion(Operator):
    """`x * scale + offset`. The parameters' axes line up with those of x from `axis` on."""

    kinds: ClassVar[str] = "iuf"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)
    flops_per_result: ClassVar[int] = 1

    axis: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def aligned_shape(self, x: TensorType, parameter: TensorType) -> Shape:
        """The shape in which the scale or the offset broadcasts against x."""
        if parameter.size == 1:
            return ()
        axis = resolve_axis(self.axis, x.rank)
        shape = parameter.shape + (1,) * (x.rank - axis - parameter.rank)
        require_broadcasts_to(shape, x.shape[axis:], f"from axis {axis} of {x} on, the parameter")
        return shape

    def infer(self, x: Operand, scale: Operand, offset: Operand | None = None) -> TensorType:
        require_same_dtype(x, scale, offset)
        check_fused(self.activation_type, x)
        self.aligned_shape(x, scale)
        if offset is not None:
            self.aligned_shape(x, offset)
        return x

    def reference(self, x: Array, scale: Array, offset: Array | None = None) -> Array:
        result = np.asarray(x * self._aligned(x, scale))
        if offset is not None:
            result += self._aligned(x, offset)
        return activate(result, self.activation_type)

    def _aligned(self, x: Array, parameter: Array) -> Array:
        return parameter.reshape(self.aligned_shape(Operand.of(x), Operand.of(parameter)))
