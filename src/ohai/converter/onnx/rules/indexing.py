"""Gathers."""

from __future__ import annotations

from ohai.converter.algebra import movement
from ohai.converter.algebra.movement import cut, expand, positions, size, size_list, sizes
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.indexing import GatherD, GatherNd, ReverseSequence


def wrapped(indices: Tensor, lengths: Tensor) -> Tensor:
    """Counted from the front. Gather is the only primitive that takes negative indices."""
    if indices.data is not None:
        if (indices.data >= 0).all():
            return indices
        # A device fuses sums of sizes and constants, and flattens the result. This keeps it out.
        lengths = abs(lengths)
    return indices + (indices < 0).cast(dtypes.INT32) * lengths


@rule("Gather")
def gather(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    return movement.gather(x, indices, node["axis"])


@rule("GatherElements")
def gather_elements(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    axis = x.axis(node["axis"])
    return take_along(x, wrapped(indices, size(x, axis)), axis)


def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    return x.builder.emit(GatherD(), x, [x.axis(axis)], indices, shape=indices.shape)


@rule("GatherND")
def gather_nd(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    batch, depth = node.get("batch_dims", 0), len(_last_axis(indices))
    indices = wrapped(indices, cut(sizes(x), 0, batch, batch + depth))
    column: list[movement.Size] = [*size_list(indices)[:-1], 1]
    leading = [expand(positions(indices, axis), column) for axis in range(batch)]
    shape = indices.shape[:-1] + x.shape[batch + depth :]
    return node.builder.emit(GatherNd(), x, movement.concat([*leading, indices], -1), shape=shape)


def _last_axis(indices: Tensor) -> range:
    return range(movement.size(indices, -1).ints("the length of the indices' last axis")[0])


def wrapped_coordinates(indices: Tensor, axis: int) -> Tensor:
    """Each element's own position, but for `axis`, where it is the element's value."""
    columns = [indices if i == axis else positions(indices, i) for i in range(indices.rank)]
    return movement.stack([expand(column, sizes(indices)) for column in columns], -1)


@rule("ReverseSequence")
def reverse_sequence(node: SourceNode, x: Tensor, lengths: Tensor) -> Tensor:
    time, batch = x.place(node["time_axis"]), x.place(node["batch_axis"])
    return x.apply(ReverseSequence(seq_dim=time, batch_dim=batch), lengths)
