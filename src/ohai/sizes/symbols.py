"""Symbols for whole and real numbers. Python's operators work on them as on the numbers."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ohai.sizes.intervals import Interval
    from ohai.sizes.space import Space

# A Python number or a symbol. Rules call either an `int`.
Number = Any


class Operation(IntEnum):
    """How a symbol follows from its operands."""

    VARIABLE = 0
    POLYNOMIAL = 1
    ADD = 2
    MULTIPLY = 3
    DIVIDE = 4  # Whole numbers round down.
    MINIMUM = 5
    MAXIMUM = 6
    IS_POSITIVE = 7
    PICK = 8  # The second operand if the first is not 0, and else the third.
    FLOOR = 9
    TO_REAL = 10
    TO_FLOAT32 = 11


def _binary(method: Callable[[Any, Number], Any]) -> Callable[[Any, Any], Any]:
    """The other operand may be any kind of number, numpy's included."""

    @functools.wraps(method)
    def on_numbers(self: Any, other: Any) -> Any:
        if type(other) in _NUMBER_TYPES:
            return method(self, other)
        if isinstance(other, numbers.Integral):
            return method(self, int(other))
        return method(self, float(other)) if isinstance(other, numbers.Real) else NotImplemented

    return on_numbers


class Symbol:
    """Its space holds one object for each expression, so `is` and `hash` compare expressions."""

    __slots__ = ("interval", "number", "operands", "operation", "space")

    # Arithmetic with a numpy scalar comes here, and does not make an array of objects.
    __array_ufunc__ = None

    def __init__(
        self, space: Space, operation: Operation, operands: tuple[Number, ...], interval: Interval
    ) -> None:
        self.space = space
        self.operation = operation
        self.operands = operands
        self.interval = interval
        self.number = space.next_number()  # Larger than those of its operands.

    __hash__ = object.__hash__

    @_binary
    def __add__(self, other: Number) -> Number:
        return self.space.algebra.add(self, other)

    @_binary
    def __mul__(self, other: Number) -> Number:
        return self.space.algebra.multiply(self, other)

    __radd__, __rmul__ = __add__, __mul__

    @_binary
    def __sub__(self, other: Number) -> Number:
        return self.space.algebra.subtract(self, other)

    @_binary
    def __rsub__(self, other: Number) -> Number:
        return self.space.algebra.subtract(other, self)

    @_binary
    def __truediv__(self, other: Number) -> Number:
        return self.space.algebra.divide(self, _divisor(other))

    @_binary
    def __rtruediv__(self, other: Number) -> Number:
        return self.space.algebra.divide(other, _divisor(self))

    @_binary
    def __floordiv__(self, other: Number) -> Number:
        return self.space.algebra.floor_divide(self, _divisor(other))

    @_binary
    def __rfloordiv__(self, other: Number) -> Number:
        return self.space.algebra.floor_divide(other, _divisor(self))

    def __mod__(self, other: Number) -> Number:
        return self - self // other * other

    def __rmod__(self, other: Number) -> Number:
        return other - other // self * self

    def __divmod__(self, other: Number) -> tuple[Number, Number]:
        return self // other, self % other

    def __rdivmod__(self, other: Number) -> tuple[Number, Number]:
        return other // self, other % self

    def __neg__(self) -> Number:
        return self.space.algebra.multiply(self, -1)

    def __abs__(self) -> Number:
        return self.space.algebra.extreme(Operation.MAXIMUM, self, -self)

    def __floor__(self) -> Number:
        return self.space.algebra.floor(self)

    def __ceil__(self) -> Number:
        return -self.space.algebra.floor(-self)

    @_binary
    def __eq__(self, other: Number) -> bool:
        return self is other or self.space.is_zero(self.space.algebra.subtract(self, other))

    @_binary
    def __lt__(self, other: Number) -> bool:
        return self.space.is_negative(self.space.algebra.subtract(self, other))

    @_binary
    def __gt__(self, other: Number) -> bool:
        return self.space.is_negative(self.space.algebra.subtract(other, self))

    def __ge__(self, other: Number) -> bool:
        return not self < other

    def __le__(self, other: Number) -> bool:
        return not self > other

    def __bool__(self) -> bool:
        return not self.space.is_zero(self)

    def __int__(self) -> int:
        return int(self.space.pin(self))

    def __float__(self) -> float:
        return float(self.space.pin(self))

    def __repr__(self) -> str:
        return f"s{self.number}"


class Size(Symbol):
    """A whole number: a sum of products of the sizes that are not themselves such sums.

    `terms` gives the coefficient of each product, whose factors go by their `number`.
    """

    __slots__ = ("terms",)

    terms: dict[tuple[int, ...], int]

    def __index__(self) -> int:
        return int(self)

    def __array__(self, dtype: Any = None, copy: object = None) -> Any:
        return np.array(int(self), dtype)


class Real(Symbol):
    """A double, computed by exactly the operations that made it."""

    __slots__ = ()


_NUMBER_TYPES = frozenset((int, float, Size, Real))
_REAL_TYPES = Real, float
_SYMBOL_TYPES = frozenset((Size, Real))


def has_symbols(items: Iterable[object]) -> bool:
    return not _SYMBOL_TYPES.isdisjoint(map(type, items))


def interval_of(x: Number) -> Interval:
    return x.interval if isinstance(x, Symbol) else (x, x)


def is_real(x: Number) -> bool:
    return isinstance(x, _REAL_TYPES)


def _divisor(x: Number) -> Number:
    if not x:
        raise ZeroDivisionError("division by zero")
    return x
