"""Scatters, and Col2Im, which adds blocks back into the image that they were cut from."""

from __future__ import annotations

from ohai.converter.algebra import movement
from ohai.converter.algebra.indexing import wrapped
from ohai.converter.algebra.movement import (
    along,
    arange,
    cut,
    expand,
    full,
    gather,
    size,
    size_list,
    sizes,
    unsqueeze,
)
from ohai.converter.algebra.reshaping import element_count, merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.indexing import wrapped_coordinates
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.ops.scatter import ScatterNdUpdate, TensorScatterAdd, TensorScatterMax


@rule("ScatterND")
def scatter_nd(node: SourceNode, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    lengths = cut(sizes(x), 0, 0, size(indices, -1))
    return _scatter(node, x, wrapped(indices, lengths), updates)


@rule("ScatterElements", "Scatter")
def scatter_elements(node: SourceNode, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    """Devices have no kernel for the primitive of this name."""
    axis = x.axis(node["axis"])
    return _scatter(node, x, wrapped_coordinates(wrapped(indices, size(x, axis)), axis), updates)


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
    return _scatter(node, cache, wrapped_coordinates(indices, axis), update)


def _scatter(node: SourceNode, x: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
    emit = node.builder.emit
    reduction = node.choice("reduction", "none", "add", "max", "min")
    if reduction == "max":
        return emit(TensorScatterMax(), x, indices, updates)
    if reduction == "min":
        return -emit(TensorScatterMax(), -x, indices, -updates)
    return emit(
        TensorScatterAdd() if reduction == "add" else ScatterNdUpdate(), x, indices, updates
    )


@rule("Col2Im")
def columns_to_image(node: SourceNode, x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    """An element's place in the flat, padded image is its block's, plus its own in the block."""
    count = len(image.entries())
    strides, dilations = (node.get(name) or (1,) * count for name in ("strides", "dilations"))
    pads = node.get("pads") or (0,) * (2 * count)
    lengths = [gather(image, axis, 0) for axis in range(count)]
    padded = [length + (pads[axis] + pads[count + axis]) for axis, length in enumerate(lengths)]
    corners = offsets = node.builder.integers([0])
    for axis, length in enumerate(padded):
        span = (gather(block, axis, 0) - 1) * dilations[axis] + 1
        corners = _flat_sums(corners * length, arange(0, length - span + 1, strides[axis]))
        offsets = _flat_sums(offsets * length, arange(0, span, dilations[axis]))

    batch, channels = size(x, 0), size(x, 1) / size(offsets, 0)
    blocks = reshape(x, [batch, channels, size(offsets, 0), size(corners, 0)])
    zeros = full(node.builder, [element_count(x, padded), batch * channels], 0, x.dtype)
    places = unsqueeze(_flat_sums(offsets, corners), [1])
    sums = node.builder.emit(TensorScatterAdd(), zeros, places, merge(blocks, 2, 2).move(0, 1))
    y = reshape(sums.move(0, 1), [batch, channels, *padded])
    for axis, length in enumerate(lengths):
        if pads[axis] or pads[count + axis]:
            y = cut(y, 2 + axis, pads[axis], length + pads[axis])
    return y


def _flat_sums(outer: Tensor, inner: Tensor) -> Tensor:
    return reshape(unsqueeze(outer, [1]) + inner, [-1])
