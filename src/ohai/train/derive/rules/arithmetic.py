"""Gradients of element-wise arithmetic."""

from __future__ import annotations

from ohai.graph import Operator
from ohai.ops import arithmetic
from ohai.ops.attributes import EltwiseMode
from ohai.ops.elementwise_gradients import MaximumGrad, MinimumGrad
from ohai.ops.shapes import resolve_axis
from ohai.train.derive.lengths import Dims
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term

# Stands in for a norm of 0, whose gradient is taken to be 0.
TINY = 1e-30


@gradient_of(arithmetic.AddFusion, arithmetic.BiasAdd, arithmetic.AddN)
def _add(op: Operator, out: Results, *terms: Term) -> Gradients:
    return [out.dy.sum_to(term.shape) for term in terms]


@gradient_of(arithmetic.SubFusion)
def _subtract(op: Operator, out: Results, a: Term, b: Term) -> Gradients:
    return out.dy.sum_to(a.shape), -out.dy.sum_to(b.shape)


@gradient_of(arithmetic.MulFusion)
def _multiply(op: Operator, out: Results, a: Term, b: Term) -> Gradients:
    return (out.dy * b).sum_to(a.shape), (out.dy * a).sum_to(b.shape)


@gradient_of(arithmetic.DivFusion, arithmetic.RealDiv)
def _divide(op: Operator, out: Results, a: Term, b: Term) -> Gradients:
    da = out.dy / b
    return da.sum_to(a.shape), -(da * out.y).sum_to(b.shape)


@gradient_of(arithmetic.Maximum, arithmetic.Minimum)
def _extremum(op: Operator, out: Results, a: Term, b: Term) -> Gradients:
    primitive = MinimumGrad if isinstance(op, arithmetic.Minimum) else MaximumGrad
    return a.builder.apply_many(primitive(grad_x=True, grad_y=True), [a, b, out.dy], 2)


@gradient_of(arithmetic.Eltwise)
def _eltwise(op: arithmetic.Eltwise, out: Results, a: Term, b: Term) -> Gradients:
    if op.mode == EltwiseMode.SUM:
        return _add(op, out, a, b)
    return _multiply(op, out, a, b) if op.mode == EltwiseMode.PROD else _extremum(op, out, a, b)


@gradient_of(arithmetic.SquaredDifference)
def _squared_difference(op: Operator, out: Results, a: Term, b: Term) -> Gradients:
    da = out.dy * (a - b) * 2
    return da.sum_to(a.shape), -da.sum_to(b.shape)


@gradient_of(arithmetic.PowFusion)
def _power(op: arithmetic.PowFusion, out: Results, x: Term, exponent: Term) -> Gradients:
    exponent = exponent.cast(x.type.dtype)
    lowered = exponent - 1 + exponent.equals(0)  # Or a zero exponent would give 0 times infinity.
    return (out.dy * x.apply(op, lowered) * (exponent * op.scale)).sum_to(x.shape)


@gradient_of(arithmetic.ScaleFusion)
def _scale(
    op: arithmetic.ScaleFusion, out: Results, x: Term, scale: Term, *offset: Term
) -> Gradients:
    shape = aligned(op, x, scale)
    doffset = [out.dy.sum_to(aligned(op, x, term)) for term in offset]
    return [out.dy * scale.reshape(shape), (out.dy * x).sum_to(shape), *doffset]


def aligned(op: arithmetic.ScaleFusion, x: Term, parameter: Term) -> Dims:
    """The shape in which a scale or an offset broadcasts against x."""
    if parameter.size == 1:
        return (1,)[: x.rank]
    return parameter.shape + (1,) * (x.rank - resolve_axis(op.axis, x.rank) - parameter.rank)
