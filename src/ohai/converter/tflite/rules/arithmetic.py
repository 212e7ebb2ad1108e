"""Arithmetic on two tensors or more."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from ohai.converter.algebra.arithmetic import floor, maximum, minimum, power
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import ShapeError
from ohai.ops.arithmetic import SquaredDifference


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    return floor(a / b) if a.is_float else (a - a % b) / b


def _squared_difference(a: Tensor, b: Tensor) -> Tensor:
    """A phone has the primitive only for floats."""
    return a.combine(SquaredDifference(), b) if a.is_float else (a - b) * (a - b)


_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "ADD": operator.add,
    "DIV": operator.truediv,
    "FLOOR_DIV": _floor_divide,
    "FLOOR_MOD": operator.mod,
    "MAXIMUM": maximum,
    "MINIMUM": minimum,
    "MUL": operator.mul,
    "POW": power,
    "SQUARED_DIFFERENCE": _squared_difference,
    "SUB": operator.sub,
}


@rule(*_BINARY)
def binary(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    require_one_type(a, b)
    if node.kind in ("ADD", "MUL") and a.data is not None:
        a, b = b, a  # Fusions look for the constant second.
    return node.activated(_BINARY[node.kind](a, b))


@rule("ADD_N")
def add_all(node: SourceNode, first: Tensor, *others: Tensor) -> Tensor:
    require_one_type(first, *others)
    return functools.reduce(operator.add, others, first)


def require_one_type(*operands: Tensor) -> None:
    if len(types := {x.dtype.name for x in operands}) > 1:
        raise ShapeError(f"its operands are {' and '.join(sorted(types))}")
