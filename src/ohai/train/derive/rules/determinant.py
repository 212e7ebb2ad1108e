"""The gradient of a determinant."""

from __future__ import annotations

import numpy as np

from ohai.errors import UnsupportedError
from ohai.graph import dtypes
from ohai.ops.determinant import Det
from ohai.ops.indexing import Gather
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term

_MOST_ROWS = 32  # The minors take the fourth power of this in memory.


@gradient_of(Det)
def _determinant(op: Det, out: Results, x: Term) -> Gradients:
    """The cofactors, which unlike the inverse exist for a singular matrix too."""
    side = x.type.shape[-1]
    if side > _MOST_ROWS:
        raise UnsupportedError(f"Det of over {_MOST_ROWS} rows")
    flat = x.checked_reshape((out.y.size, side * side))  # The tables below suit this side alone.
    lines = np.arange(side)
    others = np.array([np.delete(lines, line) for line in lines])
    places = x.builder.constant(others[:, None, :, None] * side + others[:, None], dtypes.INT32)
    minors = flat.apply(Gather(), places, x.builder.ints([1]))
    signs = x.builder.constant((-1) ** np.add.outer(lines, lines))
    return (minors.apply(op) * signs).reshape(x.shape) * out.dy.reshape((*out.y.shape, 1, 1))
