"""Arithmetic, comparisons, logic and casts."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable

from ohai.converter.algebra.arithmetic import maximum, minimum, sqrt, where
from ohai.converter.algebra.movement import along, expand, sizes
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import ShapeError
from ohai.graph import dtypes

_UNARY = {
    **{name: name for name in ("Abs", "Ceil", "Cos", "Erf", "Floor", "Log", "Log1p", "Neg")},
    **{name: name for name in ("Reciprocal", "Round", "Sin", "Sqrt")},
    "Exp": "ExpFusion",
    "Not": "LogicalNot",
}


def _equal(a: Tensor, b: Tensor) -> Tensor:
    """Devices compare only numbers."""
    if a.dtype == dtypes.BOOL:
        return (a & b) | ~(a | b)
    return a.equals(b)


_BINARY: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": lambda a, b: (a | b) & ~(a & b),
    "Equal": _equal,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    # LogicalAnd works on the bits of integers, and the other two follow from it.
    "BitwiseAnd": operator.and_,
    "BitwiseOr": lambda a, b: a + (b - (a & b)),
    "BitwiseXor": lambda a, b: (a - (a & b)) + (b - (a & b)),
}
_VARIADIC: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "Max": maximum,
    "Min": minimum,
    "Sum": operator.add,
    "Mean": operator.add,
}


@rule(*_UNARY)
def unary(node: SourceNode, x: Tensor) -> Tensor:
    return x.apply(_UNARY[node.op_type])


@rule(*_BINARY)
def binary(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    if a.dtype != b.dtype:
        raise ShapeError(f"its operands are {a.dtype} and {b.dtype}")
    if node.op_type in ("Add", "Mul") and a.data is not None:
        a, b = (a, b) if node.version < 7 else (b, a)  # Fusions look for the constant second.
    return _BINARY[node.op_type](a, _aligned(node, a, b))


def _aligned(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    """Before opset 7, `b` could be lined up with any axis of `a`."""
    node.ignore("broadcast")
    axis = node.get("axis")
    return b if axis is None else along(b, a.axis(axis), a.rank)


@rule(*_VARIADIC)
def variadic(node: SourceNode, *operands: Tensor) -> Tensor:
    result = functools.reduce(_VARIADIC[node.op_type], operands)
    return result / len(operands) if node.op_type == "Mean" else result


@rule("Mod")
def mod(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    return a.combine("Mod" if node["fmod"] else "FloorMod", b)


@rule("Pow")
def power(node: SourceNode, x: Tensor, exponent: Tensor) -> Tensor:
    exponent = _aligned(node, x, exponent)
    if exponent.is_float and not x.is_float:
        return power(node, x.cast(exponent.dtype), exponent).cast(x.dtype)
    exponent = exponent.cast(x.dtype)
    if exponent.rank > x.rank or not set(exponent.shape) <= {1}:
        # A device takes one exponent, or one for each element.
        x = expand(x, sizes(exponent))
        exponent = expand(exponent, sizes(x))
    elif exponent.number == 2:
        return x * x
    elif exponent.number == 0.5:
        return sqrt(x)
    return x.combine("PowFusion", exponent)


@rule("BitwiseNot")
def bitwise_not(node: SourceNode, x: Tensor) -> Tensor:
    return (-1 if x.dtype.kind == "i" else 256**x.dtype.itemsize - 1) - x


@rule("Sign")
def sign(node: SourceNode, x: Tensor) -> Tensor:
    signs = where(x > 0, 1, x)
    return signs if x.dtype.kind == "u" else where(x < 0, -1, signs)


@rule("IsNaN")
def is_nan(node: SourceNode, x: Tensor) -> Tensor:
    return x.differs(x)


@rule("IsInf")
def is_inf(node: SourceNode, x: Tensor) -> Tensor:
    positive, negative = node["detect_positive"], node["detect_negative"]
    if positive and negative:
        return abs(x).equals(math.inf)
    return x.equals(math.inf if positive else -math.inf if negative else math.nan)


@rule("Where")
def select(node: SourceNode, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    return where(condition, chosen, other)


@rule("Cast", "CastLike")
def cast(node: SourceNode, x: Tensor, like: Tensor | None = None) -> Tensor:
    node.ignore("saturate", "round_mode")  # They apply only to 8-bit floats, which are refused.
    dtype = node.context.element_type(node["to"]) if like is None else like.dtype
    if dtype == x.dtype == dtypes.INT32 and node.builder.integer_bits == 32 and not x.is_int32:
        # It marks where int64 is cut to int32, and is dropped if that was never computed wide.
        return x.apply("Cast", [dtypes.to_id(dtype)])
    return x.cast(dtype)


@rule("Identity")
def identity(node: SourceNode, x: Tensor) -> Tensor:
    return x
