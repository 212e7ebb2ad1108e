"""Functions of one element. Those with no primitive are composed so as to keep their accuracy."""

from __future__ import annotations

import math
from collections.abc import Callable

from ohai.converter.algebra.arithmetic import converted, exp, log, minimum, sign, sqrt, tanh, where
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.converter.onnx.rules.shared.spelled_weights import widened
from ohai.graph import Operator
from ohai.ops.unary import (
    Abs,
    Ceil,
    Cos,
    Erf,
    ExpFusion,
    Floor,
    Log,
    Log1p,
    LogicalNot,
    Neg,
    Reciprocal,
    Round,
    Sin,
    Sqrt,
)

_SAME_IN_ONNX = (Abs, Ceil, Cos, Erf, Floor, Log, Log1p, Neg, Reciprocal, Round, Sin, Sqrt)
_UNARY: dict[str, type[Operator]] = {
    **{cls.primitive: cls for cls in _SAME_IN_ONNX},
    "Exp": ExpFusion,
    "Not": LogicalNot,
}
# Beyond this, 1 is lost beside x * x.
_LARGE = 1e4


@rule(*_UNARY)
def unary(node: SourceNode, x: Tensor) -> Tensor:
    return x.apply(_UNARY[node.op_type]())


@rule("Sign")
def sign_of(node: SourceNode, x: Tensor) -> Tensor:
    return sign(x)


@rule("IsNaN")
def is_nan(node: SourceNode, x: Tensor) -> Tensor:
    return x.differs(x)


@rule("IsInf")
def is_inf(node: SourceNode, x: Tensor) -> Tensor:
    positive, negative = node["detect_positive"], node["detect_negative"]
    if positive and negative:
        return abs(x).equals(math.inf)
    return x.equals(math.inf if positive else -math.inf if negative else math.nan)


@rule("Cast", "CastLike")
def cast(node: SourceNode, x: Tensor, like: Tensor | None = None) -> Tensor:
    node.ignore("saturate", "round_mode")  # They apply only to 8-bit floats, which are refused.
    dtype = node.context.element_type(node["to"]) if like is None else like.dtype
    weights = widened(x, dtype)
    return converted(x, dtype) if weights is None else weights


def _with_sign(magnitude: Tensor, x: Tensor) -> Tensor:
    return where(x < 0, -magnitude, magnitude)


def expm1(x: Tensor) -> Tensor:
    return tanh(x * 0.5) * (exp(x) + 1)


def _sinh(x: Tensor) -> Tensor:
    return tanh(x) * _cosh(x)


def _cosh(x: Tensor) -> Tensor:
    half = exp(abs(x) - math.log(2))
    return half + 0.25 / half


def _atan(x: Tensor) -> Tensor:
    """Halving the angle twice leaves a tangent under 0.2, where five terms of the series do."""
    size = abs(x)
    t = minimum(size, 1 / size)
    for _ in range(2):
        t = t / (sqrt(t * t + 1) + 1)
    square = t * t
    series = t.like(4 / 9)
    for power in (7, 5, 3, 1):
        series = 4 / power - square * series
    angle = t * series
    return _with_sign(where(size > 1, math.pi / 2 - angle, angle), x)


def _asin(x: Tensor) -> Tensor:
    return _atan(x / (sqrt((1 - x) * (x + 1)) + 1)) * 2


def _acos(x: Tensor) -> Tensor:
    return _atan(sqrt((1 - x) / (x + 1))) * 2


def _asinh(x: Tensor) -> Tensor:
    size = abs(x)
    small = (size + x * x / (sqrt(x * x + 1) + 1)).apply(Log1p())
    return _with_sign(where(size > _LARGE, log(size) + math.log(2), small), x)


def _acosh(x: Tensor) -> Tensor:
    small = (x - 1 + sqrt(x - 1) * sqrt(x + 1)).apply(Log1p())
    return where(x > _LARGE, log(x) + math.log(2), small)


def _atanh(x: Tensor) -> Tensor:
    return (x.apply(Log1p()) - (-x).apply(Log1p())) * 0.5


def _tan(x: Tensor) -> Tensor:
    return x.apply(Sin()) / x.apply(Cos())


_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Acos": _acos,
    "Acosh": _acosh,
    "Asin": _asin,
    "Asinh": _asinh,
    "Atan": _atan,
    "Atanh": _atanh,
    "Cosh": _cosh,
    "Expm1": expm1,
    "Sinh": _sinh,
    "Tan": _tan,
}


@rule(*_FUNCTIONS)
def function(node: SourceNode, x: Tensor) -> Tensor:
    return _FUNCTIONS[node.op_type](x)
