"""Gradients of the functions of one element."""

from __future__ import annotations

import math

from ohai.errors import UnsupportedError
from ohai.graph import Operator
from ohai.ops import unary
from ohai.ops.elementwise_gradients import AbsGrad
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(unary.Cast)
def _cast(op: Operator, out: Results, x: Term, type_id: Term) -> Gradients:
    return out.dy.cast(x.type.dtype)


@gradient_of(unary.Unary)
def _unary(op: unary.Unary, out: Results, x: Term) -> Gradients:
    dy, y = out.dy, out.y
    match op:
        case unary.Abs():
            return x.apply(AbsGrad(), dy)
        case unary.Neg():
            return -dy
        case unary.Square():
            return dy * x * 2
        case unary.Sqrt():
            return dy / (y * 2)
        case unary.Rsqrt():
            return dy * y / x * -0.5
        case unary.Reciprocal():
            return -(dy * y * y)
        case unary.Log():
            return dy / x
        case unary.Log1p():
            return dy / (x + 1)
        case unary.ExpFusion():
            return dy * y * op.exponent()[0]
        case unary.Sin():
            return dy * x.apply(unary.Cos())
        case unary.Cos():
            return -(dy * x.apply(unary.Sin()))
        case unary.Erf():
            return dy * (-(x * x)).apply(unary.ExpFusion()) * (2 / math.sqrt(math.pi))
    raise UnsupportedError(op.primitive)
