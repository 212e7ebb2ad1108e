"""Sizes that differ from one batch to the next, and the arithmetic that gradients do on them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from ohai.graph import Operator, Value
from ohai.ops.arithmetic import AddFusion, FloorDiv, Maximum, Minimum, MulFusion, SubFusion
from ohai.sizes import Symbol


class Axis(NamedTuple):
    """The size of one of a tensor's axes."""

    tensor: Value
    number: int


class Entry(NamedTuple):
    """An element of a tensor of sizes."""

    tensor: Value
    number: int


class Formula(NamedTuple):
    op: Operator
    left: Dim
    right: Dim


class Length:
    """A size that is not always the same. It equals another only if that was proved.

    `example` is its value at the shapes that the training file declares. `symbol` is what the proof
    calls it, if the proof knows it. `source` says how a graph can compute it.
    """

    def __init__(self, example: int, symbol: Symbol | None, source: Axis | Entry | Formula) -> None:
        self.example = example
        self.symbol = symbol
        self.source = source

    @property
    def key(self) -> Hashable:
        return id(self) if self.symbol is None else ("symbol", self.symbol.number)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Length) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __add__(self, other: Dim) -> Dim:
        return self if other == 0 else _exactly(operator.add, AddFusion(), self, other)

    def __mul__(self, other: Dim) -> Dim:
        return self if other == 1 else _exactly(operator.mul, MulFusion(), self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Dim) -> Dim:
        return self if other == 0 else _exactly(operator.sub, SubFusion(), self, other)

    def __rsub__(self, other: Dim) -> Dim:
        return _exactly(operator.sub, SubFusion(), other, self)

    def __floordiv__(self, other: Dim) -> Dim:
        return self if other == 1 else _opaque(operator.floordiv, FloorDiv(), self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _opaque(operator.floordiv, FloorDiv(), other, self)


Dim = int | Length
Dims = tuple[Dim, ...]


def example_of(size: Dim) -> int:
    return size.example if isinstance(size, Length) else size


def product(sizes: Dims) -> Dim:
    result: Dim = 1
    for size in sizes:
        result = result * size
    return result


def larger(a: Dim, b: Dim) -> Dim:
    return _opaque(max, Maximum(), a, b)


def smaller(a: Dim, b: Dim) -> Dim:
    return _opaque(min, Minimum(), a, b)


def _opaque(function: Callable[[int, int], int], op: Operator, a: Dim, b: Dim) -> Dim:
    example = function(example_of(a), example_of(b))
    is_fixed = isinstance(a, int) and isinstance(b, int)
    return example if is_fixed else Length(example, None, Formula(op, a, b))


def _exactly(function: Callable[[Any, Any], Any], op: Operator, a: Dim, b: Dim) -> Dim:
    """Sums and products of symbols are symbols again, so equal ones are known to be equal."""
    left, right = (size.symbol if isinstance(size, Length) else size for size in (a, b))
    if left is None or right is None:
        return _opaque(function, op, a, b)
    result = function(left, right)
    if not isinstance(result, Symbol):
        return int(result)
    return Length(function(example_of(a), example_of(b)), result, Formula(op, a, b))
