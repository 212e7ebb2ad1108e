"""Gathers by coordinates."""

from __future__ import annotations

from ohai.converter.algebra import movement
from ohai.converter.algebra.movement import cut, expand, positions, size, size_list, sizes
from ohai.converter.algebra.tensor import Tensor
from ohai.graph import dtypes
from ohai.ops.indexing import GatherD, GatherNd


def wrapped(indices: Tensor, lengths: Tensor) -> Tensor:
    """Counted from the front. Gather is the only primitive that takes negative indices."""
    if indices.data is not None:
        if (indices.data >= 0).all():
            return indices
        # A device fuses sums of sizes and constants, and flattens the result. This keeps it out.
        lengths = abs(lengths)
    return indices + (indices < 0).cast(dtypes.INT32) * lengths


def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x.builder.emit(GatherD(), x, [x.axis(axis)], indices, shape=indices.shape)


def gather_nd(x: Tensor, indices: Tensor, batch: int) -> Tensor:
    """The two share their first `batch` axes."""
    (depth,) = size(indices, -1).ints("the length of the indices' last axis")
    indices = wrapped(indices, cut(sizes(x), 0, batch, batch + depth))
    column: list[movement.Size] = [*size_list(indices)[:-1], 1]
    leading = [expand(positions(indices, axis), column) for axis in range(batch)]
    shape = indices.shape[:-1] + x.shape[batch + depth :]
    return x.builder.emit(GatherNd(), x, movement.concat([*leading, indices], -1), shape=shape)
