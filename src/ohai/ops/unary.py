"""Functions of each element on its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, DType, Operand, Operator, TensorType, dtypes
from ohai.ops.erf import erf
from ohai.ops.registry import CustomOperator, operator

_NATURAL_BASE = -1


class Unary(Operator):
    """An element-wise operator of one input. A subclass names a `function` or has a reference."""

    kinds: ClassVar[str] = "f"
    function: ClassVar[Callable[..., Any]]
    is_elementwise: ClassVar[bool] = True
    flops_per_result: ClassVar[int] = 1

    def infer(self, x: Operand) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return np.asarray(type(self).function(x))


class Predicate(Unary):
    """A question about each element."""

    kinds: ClassVar[str] = "biuf"

    def infer(self, x: Operand) -> TensorType:
        return x.with_dtype(dtypes.BOOL)


class Rounding(Unary):
    kinds: ClassVar[str] = "iuf"

    def reference(self, x: Array) -> Array:
        # A detour through floats would change large integers.
        return super().reference(x) if x.dtype.kind == "f" else x


@operator
class Abs(Unary):
    kinds: ClassVar[str] = "iuf"
    function = np.abs


@operator
class Neg(Unary):
    kinds: ClassVar[str] = "if"
    function = np.negative


@operator
class Square(Unary):
    kinds: ClassVar[str] = "iuf"
    function = np.square


@operator
class Ceil(Rounding):
    function = np.ceil


@operator
class Floor(Rounding):
    function = np.floor


@operator
class Round(Rounding):
    """Ties go to the even neighbour."""

    function = np.rint


@operator
class Sin(Unary):
    function = np.sin


@operator
class Cos(Unary):
    function = np.cos


@operator
class Log(Unary):
    function = np.log


@operator
class Log1p(Unary):
    function = np.log1p


@operator
class Sqrt(Unary):
    function = np.sqrt


@operator
class Reciprocal(Unary):
    function = np.reciprocal


@operator
class Rsqrt(Unary):
    def reference(self, x: Array) -> Array:
        return np.asarray(np.reciprocal(np.sqrt(x)))


@operator
class Erf(Unary):
    def reference(self, x: Array) -> Array:
        return erf(x)


@operator
class ExpFusion(Unary):
    """`base ** (scale * x + shift)`, where a base of -1 means e."""

    base: float = -1.0
    scale: float = 1.0
    shift: float = 0.0

    def exponent(self) -> tuple[float, float]:
        """The `(a, b)` for which the result is `exp(a * x + b)`."""
        if self.base == _NATURAL_BASE:
            return self.scale, self.shift
        if not self.base > 0:
            raise BadAttribute(f"base {self.base} must be positive, or -1 for e")
        return self.scale * math.log(self.base), self.shift * math.log(self.base)

    def infer(self, x: Operand) -> TensorType:
        self.exponent()
        return x

    def reference(self, x: Array) -> Array:
        scale, shift = self.exponent()
        return np.asarray(np.exp(x if (scale, shift) == (1, 0) else x * scale + shift))


@operator
class LogicalNot(Unary):
    """The result keeps the input's type."""

    kinds: ClassVar[str] = "biuf"

    def reference(self, x: Array) -> Array:
        return np.asarray(np.logical_not(x), x.dtype)


@operator
class IsFinite(Predicate):
    function = np.isfinite


@operator
class IsInf(Predicate, CustomOperator):
    function = np.isinf


@operator
class Cast(Operator):
    """The second input holds the id of the new type. Floats become integers by truncation."""

    kinds: ClassVar[str] = "biuf"
    flops_per_result: ClassVar[int] = 1

    @staticmethod
    def target(type_id: Operand) -> DType:
        dtype = dtypes.from_id(type_id.one_int())
        if dtype.kind not in "biuf":
            raise ShapeError(f"cannot cast to {dtypes.name(dtype)}")
        return dtype

    def infer(self, x: Operand, type_id: Operand) -> TensorType:
        return x.with_dtype(self.target(type_id))

    def reference(self, x: Array, type_id: Array) -> Array:
        return x.astype(self.target(Operand.of(type_id)))
