"""Gradients of padding and repetition."""

from __future__ import annotations

from ohai.graph import Operator
from ohai.ops import expanding
from ohai.ops.attributes import PaddingMode
from ohai.ops.reduction import CumSum
from ohai.ops.shapes import resolve_axes
from ohai.train.derive.lengths import Dim
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(expanding.PadFusion)
def _pad(op: expanding.PadFusion, out: Results, x: Term, *others: Term) -> Gradients:
    flat = others[0].entries() if others else sum(op.widths(x.type), ())
    if op.padding_mode == PaddingMode.CONSTANT:
        return out.dy.crop(flat[::2], x.shape)
    dx = out.dy
    for axis, pair in enumerate(zip(flat[::2], flat[1::2], strict=True)):
        if pair != (0, 0):
            padded = identity_along(x, axis).apply(
                op.replace(paddings=()), x.builder.ints((0, 0, *pair))
            )
            dx = dx.mix(axis, padded)
    return dx


def identity_along(x: Term, axis: int) -> Term:
    """A linear map of its rows gives the matrix of that map's adjoint."""
    size = x.shape[axis]
    counts = x.builder.ones((size,)).apply(CumSum(), x.builder.ints([0]))
    return counts.reshape((size, 1)).equals(counts.reshape((1, size)))


@gradient_of(expanding.BroadcastTo)
def _broadcast(op: Operator, out: Results, x: Term, *shape: Term) -> Gradients:
    return out.dy.sum_to(x.shape)


@gradient_of(expanding.TileFusion)
def _tile(op: expanding.TileFusion, out: Results, x: Term, multiples: Term) -> Gradients:
    given = multiples.entries()
    by_axis = dict(zip(resolve_axes(op.dims or range(len(given)), x.rank), given, strict=True))
    shape: list[Dim] = []
    copy_axes = []
    for axis, size in enumerate(x.shape):
        if by_axis.get(axis, 1) != 1:
            copy_axes.append(len(shape))
            shape.append(by_axis[axis])
        shape.append(size)
    return out.dy.reshape(shape).sum(copy_axes)
