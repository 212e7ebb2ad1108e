"""Gradients of resizing."""

from __future__ import annotations

from ohai.ops.image import Resize
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.rules.expanding import identity_along
from ohai.train.derive.terms import Term


@gradient_of(Resize)
def _resize(op: Resize, out: Results, x: Term, *size: Term) -> Gradients:
    """As two matrix products, because ResizeGrad has neither half-pixel nor cubic forms."""
    dx = out.dy
    for axis in (1, 2):
        old, new = x.shape[axis], out.y.shape[axis]
        lines = (
            identity_along(x, axis).reshape((old, old, 1, 1)).apply(op, x.builder.ints((new, 1)))
        )
        dx = dx.mix(axis, lines.reshape((old, new)))
    return dx
