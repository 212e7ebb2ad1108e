"""Operators that reorder elements."""

from __future__ import annotations

import math

from ohai.converter.algebra import layout
from ohai.converter.algebra.movement import END, Size, cut, flip, pad, size, size_list
from ohai.converter.algebra.reshaping import merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.expanding import margins
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import ShapeError
from ohai.graph import Shape
from ohai.ops.layout import TO_NHWC, blocks_first
from ohai.ops.shapes import inverse
from ohai.support.text import dims


@rule("TRANSPOSE")
def transpose(node: SourceNode, x: Tensor, order: Tensor) -> Tensor:
    return x.transpose(map(x.axis, order.ints("the order of the axes")))


@rule("REVERSE_V2")
def reverse(node: SourceNode, x: Tensor, axes: Tensor) -> Tensor:
    for axis in axes.ints("the axes"):
        x = flip(x, axis)
    return x


@rule("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def depth_move(node: SourceNode, x: Tensor) -> Tensor:
    move = layout.depth_to_space if node.kind == "DEPTH_TO_SPACE" else layout.space_to_depth
    return move(x.viewed(TO_NHWC), node["block_size"]).transpose(TO_NHWC)


def _block(x: Tensor, block: Tensor) -> Shape:
    sizes = block.ints("the block")
    if not 0 < len(sizes) < x.rank or min(sizes) < 1:
        raise ShapeError(f"{dims(sizes)} is not a block for {x.rank} axes")
    return sizes


@rule("SPACE_TO_BATCH_ND")
def space_to_batch(node: SourceNode, x: Tensor, block: Tensor, paddings: Tensor) -> Tensor:
    """Spelled out, because a phone's primitive takes only four axes and constant margins."""
    sizes = _block(x, block)
    count, rest = len(sizes), x.rank - 1 - len(sizes)
    x = pad(x, [(0, 0), *margins(paddings, count), *[(0, 0)] * rest])
    split: list[Size] = []
    for axis, length in enumerate(sizes, 1):
        split += size(x, axis) / length, length
    blocks = reshape(x, [size(x, 0), *split, *size_list(x)[1 + count :]])
    return merge(blocks.transpose(blocks_first(count, x.rank)), count + 1, *[1] * (x.rank - 1))


@rule("BATCH_TO_SPACE_ND")
def batch_to_space(node: SourceNode, x: Tensor, block: Tensor, crops: Tensor) -> Tensor:
    sizes = _block(x, block)
    count, rest = len(sizes), x.rank - 1 - len(sizes)
    blocks = reshape(x, [*sizes, size(x, 0) / math.prod(sizes), *size_list(x)[1:]])
    y = merge(blocks.transpose(inverse(blocks_first(count, x.rank))), 1, *[2] * count, *[1] * rest)
    for axis, (before, after) in enumerate(margins(crops, count), 1):
        y = cut(y, axis, before, END if after.number == 0 else size(y, axis) - after)
    return y
