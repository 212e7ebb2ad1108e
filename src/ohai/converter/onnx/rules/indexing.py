"""Gathers and scatters, and the operators that give indices."""

from __future__ import annotations

from ohai.converter.algebra import movement, symbols
from ohai.converter.algebra.movement import along, cut, expand, positions, size, size_list, sizes
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes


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
    return x.builder.emit("GatherD", x, [x.axis(axis)], indices, shape=indices.shape)


@rule("GatherND")
def gather_nd(node: SourceNode, x: Tensor, indices: Tensor) -> Tensor:
    batch, depth = node.get("batch_dims", 0), len(_last_axis(indices))
    indices = wrapped(indices, cut(sizes(x), 0, batch, batch + depth))
    column: list[movement.Size] = [*size_list(indices)[:-1], 1]
    leading = [expand(positions(indices, axis), column) for axis in range(batch)]
    shape = indices.shape[:-1] + x.shape[batch + depth :]
    return node.builder.emit("GatherNd", x, movement.concat([*leading, indices], -1), shape=shape)


def _last_axis(indices: Tensor) -> range:
    return range(movement.size(indices, -1).ints("the length of the indices' last axis")[0])


@rule("ScatterND")
def scatter_nd(node: SourceNode, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    lengths = cut(sizes(x), 0, 0, size(indices, -1))
    return _scatter(node, x, wrapped(indices, lengths), updates)


@rule("ScatterElements", "Scatter")
def scatter_elements(node: SourceNode, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Devices have no kernel for the primitive of this name."""
    axis = x.axis(node["axis"])
    return _scatter(node, x, _coordinates(wrapped(indices, size(x, axis)), axis), updates)


@rule("TensorScatter")
def tensor_scatter(
    node: SourceNode, cache: Tensor, update: Tensor, starts: Tensor | None = None
) -> Tensor:
    axis = cache.axis(node["axis"])
    indices = along(movement.arange(0, size(update, axis)), axis, axis + 1)
    if starts is not None:
        indices = indices + along(starts, 0, axis + 1)
    if node.choice("mode", "linear", "circular") == "circular":
        indices = indices % size(cache, axis)
    indices = expand(indices, size_list(update)[: axis + 1])
    return _scatter(node, cache, _coordinates(indices, axis), update)


def _coordinates(indices: Tensor, axis: int) -> Tensor:
    """Each element's own position, but for `axis`, where it is the element's value."""
    columns = [indices if i == axis else positions(indices, i) for i in range(indices.rank)]
    return movement.stack([expand(column, sizes(indices)) for column in columns], -1)


def _scatter(node: SourceNode, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    emit = node.builder.emit
    reduction = node.choice("reduction", "none", "add", "max", "min")
    if reduction == "max":
        return emit("Custom", x, indices, updates, type="TensorScatterMax")
    if reduction == "min":
        return -emit("Custom", -x, indices, -updates, type="TensorScatterMax")
    return emit(
        "TensorScatterAdd" if reduction == "add" else "ScatterNdUpdate", x, indices, updates
    )


@rule("NonZero")
def non_zero(node: SourceNode, x: Tensor) -> Tensor:
    shape = (symbols.fresh(), x.rank)
    found = node.builder.emit("Where", x.cast(dtypes.BOOL), shape=shape, dtype=dtypes.INT32)
    return found.transpose((1, 0))


@rule("Compress")
def compress(node: SourceNode, x: Tensor, condition: Tensor) -> Tensor:
    indices = reshape(non_zero(node, condition), [-1])
    axis = node.get("axis")
    return movement.gather(reshape(x, [-1]) if axis is None else x, indices, axis or 0)


@rule("ReverseSequence")
def reverse_sequence(node: SourceNode, x: Tensor, lengths: Tensor) -> Tensor:
    time, batch = x.place(node["time_axis"]), x.place(node["batch_axis"])
    return x.apply("ReverseSequence", lengths, seq_dim=time, batch_dim=batch)


@rule("Trilu")
def triangle(node: SourceNode, x: Tensor, k: Tensor | None = None) -> Tensor:
    return node.builder.emit("Triu" if node["upper"] else "Tril", x, 0 if k is None else k)


@rule("NonMaxSuppression")
def non_max_suppression(
    node: SourceNode,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
) -> Tensor:
    return node.builder.emit(
        "NonMaxSuppression",
        boxes,
        scores,
        [0] if most is None else most,
        boxes.like([0]) if overlap is None else overlap,
        boxes.like([float("-inf")]) if least_score is None else least_score,
        shape=(symbols.fresh(), 3),
        dtype=dtypes.INT32,
        center_point_box=node["center_point_box"],
    )
