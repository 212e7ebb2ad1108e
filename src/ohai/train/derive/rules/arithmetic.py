"""Gradients of element-wise arithmetic, choices and reductions."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.errors import UnsupportedError
from ohai.graph import Operator, dtypes
from ohai.ops import arithmetic, selection
from ohai.ops.attributes import EltwiseMode, ReduceMode
from ohai.ops.elementwise_gradients import AbsGrad, MaximumGrad, MinimumGrad
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.ops.shapes import resolve_axis
from ohai.ops.softmax import LogSoftmax, Softmax
from ohai.ops.unary import ExpFusion
from ohai.train.derive.lengths import Dims, product
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term

# Stands in for a norm of 0, whose gradient is taken to be 0.
_TINY = 1e-30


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


@gradient_of(selection.Where, selection.Select)
def _choose(op: Operator, out: Results, condition: Term, *choices: Term) -> Gradients:
    if len(choices) != 2:
        raise UnsupportedError(f"{op.primitive} of {len(choices)} choices")
    chosen = out.dy * condition.cast(dtypes.BOOL).cast(out.dy.type.dtype)
    return None, chosen.sum_to(choices[0].shape), (out.dy - chosen).sum_to(choices[1].shape)


@gradient_of(selection.MaskedFill)
def _masked_fill(op: Operator, out: Results, x: Term, mask: Term, value: Term) -> Gradients:
    return out.dy * (1 - mask.cast(x.type.dtype))


@gradient_of(selection.Triangle)
def _triangle(op: Operator, out: Results, x: Term, *diagonal: Term) -> Gradients:
    return out.dy.apply(op, *diagonal)


@gradient_of(CumSum)
def _running_sum(op: CumSum, out: Results, x: Term, axis: Term) -> Gradients:
    return out.dy.apply(op.replace(reverse=not op.reverse), axis)


@gradient_of(ReduceFusion)
def _reduce(op: ReduceFusion, out: Results, x: Term, *given: Term) -> Gradients:
    axes = op.reduced_axes(x.type, *(term.type for term in given))
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    dy, y = out.dy.reshape(kept) * op.multiplier, out.y.reshape(kept) / op.multiplier
    match op.mode:
        case ReduceMode.ReduceSum:
            return dy.broadcast_to(x.shape)
        case ReduceMode.ReduceMean:
            return (dy / product(tuple(x.shape[axis] for axis in axes))).broadcast_to(x.shape)
        case ReduceMode.ReduceSumSquare:
            return x * (dy * 2)
        case ReduceMode.ReduceL2:
            return x * (dy / y.apply(arithmetic.Maximum(), _TINY))
        case ReduceMode.ReduceASum:
            return x.apply(AbsGrad(), dy.broadcast_to(x.shape))
        case ReduceMode.ReduceMax | ReduceMode.ReduceMin if op.multiplier == 1:
            return shared_by_winners(x, y, dy, axes)
    raise UnsupportedError(f"ReduceFusion {ReduceMode(op.mode).name}")


def shared_by_winners(x: Term, y: Term, dy: Term, axes: Sequence[int]) -> Term:
    """The gradient of a maximum or minimum `y` that has kept its axes."""
    winners = x.equals(y)
    return winners * (dy / winners.sum(axes))


@gradient_of(Softmax)
def _softmax(op: Softmax, out: Results, x: Term) -> Gradients:
    return out.y * (out.dy - (out.dy * out.y).sum([op.resolved_axis(x.rank)]))


@gradient_of(LogSoftmax)
def _log_softmax(op: LogSoftmax, out: Results, x: Term) -> Gradients:
    return out.dy - out.y.apply(ExpFusion()) * out.dy.sum([op.resolved_axis(x.rank)])
