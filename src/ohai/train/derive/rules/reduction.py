"""Gradients of folds along axes."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.errors import UnsupportedError
from ohai.ops import arithmetic
from ohai.ops.attributes import ReduceMode
from ohai.ops.elementwise_gradients import AbsGrad
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.train.derive.lengths import product
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.rules.arithmetic import TINY
from ohai.train.derive.terms import Term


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
            return x * (dy / y.apply(arithmetic.Maximum(), TINY))
        case ReduceMode.ReduceASum:
            return x.apply(AbsGrad(), dy.broadcast_to(x.shape))
        case ReduceMode.ReduceMax | ReduceMode.ReduceMin if op.multiplier == 1:
            return shared_by_winners(x, y, dy, axes)
    raise UnsupportedError(f"ReduceFusion {ReduceMode(op.mode).name}")


def shared_by_winners(x: Term, y: Term, dy: Term, axes: Sequence[int]) -> Term:
    """The gradient of a maximum or minimum `y` that has kept its axes."""
    winners = x.equals(y)
    return winners * (dy / winners.sum(axes))
