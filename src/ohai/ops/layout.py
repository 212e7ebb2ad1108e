"""Operators that reorder elements: transposes, and moves between space, depth and batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError, UnsupportedError
from ohai.graph import Array, Format, Operand, Operator, Shape, TensorType
from ohai.ops.registry import operator
from ohai.ops.shapes import inverse, require_rank, resolve_axes
from ohai.support.text import dims, quoted

TO_NHWC = (0, 2, 3, 1)
TO_NCHW = (0, 3, 1, 2)
_LAYOUT_CHANGES = {(Format.NCHW, Format.NHWC): TO_NHWC, (Format.NHWC, Format.NCHW): TO_NCHW}


class Rearranging(Operator):
    """The output is input 0 reshaped, transposed, and reshaped again to the inferred shape."""

    only_moves: ClassVar[bool] = True

    def arrangement(self, *inputs: Any, **_: Any) -> tuple[Shape, Shape]:
        """The first reshape's target and the permutation, given the inputs' operands."""
        raise NotImplementedError

    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        shape, permutation = self.arrangement(*inputs)
        return TensorType(inputs[0].dtype, tuple(shape[axis] for axis in permutation))

    def reference(self, x: Array, *others: Array) -> Array:
        operands = [Operand.of(array) for array in (x, *others)]
        shape, permutation = self.arrangement(*operands)
        return x.reshape(shape).transpose(permutation).reshape(self.infer(*operands).shape)


@operator
class Transpose(Rearranging):
    """Without a permutation it reverses the axes."""

    def arrangement(self, x: TensorType, permutation: Operand | None = None) -> tuple[Shape, Shape]:
        given = () if permutation is None else permutation.ints()
        if not given:
            return x.shape, tuple(reversed(range(x.rank)))
        if x.rank == 3 and given in (TO_NHWC, TO_NCHW):
            # Converters change the layout of 1-D signals as if they were images.
            return x.shape, (0, 2, 1)
        if len(given) != x.rank:
            raise ShapeError(f"{dims(given)} is not a permutation of the axes of {dims(x.shape)}")
        return x.shape, resolve_axes(given, x.rank)

    def infer(self, x: Operand, permutation: Operand | None = None) -> TensorType:
        return super().infer(x, permutation)


@operator
class FormatTranspose(Rearranging):
    src_format: Format = Format.NHWC
    dst_format: Format = Format.NHWC

    def arrangement(self, x: TensorType) -> tuple[Shape, Shape]:
        if self.src_format == self.dst_format:
            return x.shape, tuple(range(x.rank))
        require_rank(x, 4, "the input")
        if (self.src_format, self.dst_format) not in _LAYOUT_CHANGES:
            source, target = Format(self.src_format).name, Format(self.dst_format).name
            raise UnsupportedError(f"it converts between NCHW and NHWC, not {source} to {target}")
        return x.shape, _LAYOUT_CHANGES[self.src_format, self.dst_format]

    def infer(self, x: Operand) -> TensorType:
        return super().infer(x)


class DepthMove(Rearranging):
    """Trades square blocks of pixels against channels. Images are NHWC whatever `format` says."""

    block_size: int = 0
    format: Format = Format.NCHW

    def _image_shape(self, x: TensorType) -> Shape:
        if self.block_size < 1:
            raise BadAttribute(f"block_size must be at least 1, not {self.block_size}")
        require_rank(x, 4, "the input")
        return x.shape


@operator
class DepthToSpace(DepthMove):
    mode: str = ""

    def arrangement(self, x: TensorType) -> tuple[Shape, Shape]:
        batch, height, width, depth = self._image_shape(x)
        block = self.block_size
        channels, left_over = divmod(depth, block * block)
        if left_over:
            raise ShapeError(f"the channels of {x} do not fill blocks of {block} by {block}")
        if self.mode == "CRD":
            return (batch, height, width, channels, block, block), (0, 1, 4, 2, 5, 3)
        if self.mode not in ("", "DCR"):
            raise BadAttribute(f"mode {quoted(self.mode)} is neither DCR nor CRD")
        return (batch, height, width, block, block, channels), (0, 1, 3, 2, 4, 5)

    def infer(self, x: Operand) -> TensorType:
        batch, height, block, width, _, channels = super().infer(x).shape
        return x.with_shape((batch, height * block, width * block, channels))


@operator
class SpaceToDepth(DepthMove):
    def arrangement(self, x: TensorType) -> tuple[Shape, Shape]:
        batch, height, width, channels = self._image_shape(x)
        block = self.block_size
        if height % block or width % block:
            raise ShapeError(f"the pixels of {x} do not fill blocks of {block} by {block}")
        return (batch, height // block, block, width // block, block, channels), (0, 1, 3, 2, 4, 5)

    def infer(self, x: Operand) -> TensorType:
        batch, height, width, *block = super().infer(x).shape
        return x.with_shape((batch, height, width, math.prod(block)))


class BatchMove(Operator):
    """Trades blocks of the axes after the first against the batch, as TensorFlow does.

    The block and the margins (paddings or crops) are inputs, or else attributes.
    """

    kinds: ClassVar[str] = "biuf"

    def _stored(self) -> tuple[Shape, tuple[Shape, ...]]:
        raise NotImplementedError

    def geometry(
        self, x: TensorType, block: Operand | None = None, margins: Operand | None = None
    ) -> tuple[Shape, list[tuple[int, int]]]:
        """The block's size and the margins (before, after), per blocked axis."""
        stored_block, stored_margins = self._stored()
        sizes = stored_block if block is None else block.ints()
        if not 0 < len(sizes) < x.rank or min(sizes) < 1:
            raise ShapeError(f"{dims(sizes)} is not a block for {dims(x.shape)}")
        flat = [m for pair in stored_margins for m in pair] if margins is None else margins.ints()
        flat = flat or (0, 0) * len(sizes)
        if len(flat) != 2 * len(sizes) or min(flat) < 0:
            raise ShapeError(f"{dims(flat)} must be two margins of 0 or more per blocked axis")
        return sizes, list(zip(flat[::2], flat[1::2], strict=True))


def _interleaved(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return [item for pair in zip(first, second, strict=True) for item in pair]


def blocks_first(count: int, rank: int) -> Shape:
    """Takes (batch, rows, block, columns, block, ...) to (block, block, batch, rows, columns)."""
    end = 2 * count + 1
    return (*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank + count))


class ToBatch(BatchMove):
    def infer(
        self, x: Operand, block: Operand | None = None, paddings: Operand | None = None
    ) -> TensorType:
        sizes, widths = self.geometry(x, block, paddings)
        shape = [x.shape[0] * math.prod(sizes), *x.shape[1:]]
        for axis, (size, width) in enumerate(zip(sizes, widths, strict=True), 1):
            shape[axis], left_over = divmod(x.shape[axis] + sum(width), size)
            if left_over:
                raise ShapeError(
                    f"axis {axis} of {x}, padded by {dims(width)}, does not fill blocks of {size}"
                )
        return x.with_shape(shape)

    def reference(self, x: Array, *others: Array) -> Array:
        operands = [Operand.of(array) for array in (x, *others)]
        sizes, widths = self.geometry(*operands)
        shape, end = self.infer(*operands).shape, len(sizes) + 1
        padded = np.pad(x, [(0, 0), *widths] + [(0, 0)] * (x.ndim - end))
        blocks = padded.reshape(len(x), *_interleaved(shape[1:end], sizes), *shape[end:])
        return blocks.transpose(blocks_first(len(sizes), x.ndim)).reshape(shape)


class FromBatch(BatchMove):
    def infer(
        self, x: Operand, block: Operand | None = None, crops: Operand | None = None
    ) -> TensorType:
        sizes, widths = self.geometry(x, block, crops)
        if x.shape[0] % math.prod(sizes):
            raise ShapeError(f"the batch of {x} does not fill blocks of {dims(sizes)}")
        shape = [x.shape[0] // math.prod(sizes), *x.shape[1:]]
        for axis, (size, width) in enumerate(zip(sizes, widths, strict=True), 1):
            if sum(width) > shape[axis] * size:
                raise ShapeError(f"cannot crop {dims(width)} from a length of {shape[axis] * size}")
            shape[axis] = shape[axis] * size - sum(width)
        return x.with_shape(shape)

    def reference(self, x: Array, *others: Array) -> Array:
        sizes, widths = self.geometry(*map(Operand.of, (x, *others)))
        batch, end = len(x) // math.prod(sizes), len(sizes) + 1
        order = inverse(blocks_first(len(sizes), x.ndim))
        blocks = x.reshape(*sizes, batch, *x.shape[1:]).transpose(order)
        lengths = [count * size for count, size in zip(x.shape[1:end], sizes, strict=True)]
        kept = [slice(a, length - b) for length, (a, b) in zip(lengths, widths, strict=True)]
        return blocks.reshape(batch, *lengths, *x.shape[end:])[(slice(None), *kept)]


@operator
class SpaceToBatch(ToBatch):
    block_size: tuple[int, ...] = ()
    paddings: tuple[tuple[int, ...], ...] = ()

    def _stored(self) -> tuple[Shape, tuple[Shape, ...]]:
        return self.block_size, self.paddings


@operator
class SpaceToBatchND(ToBatch):
    block_shape: tuple[int, ...] = ()
    paddings: tuple[tuple[int, ...], ...] = ()

    def _stored(self) -> tuple[Shape, tuple[Shape, ...]]:
        return self.block_shape, self.paddings


@operator
class BatchToSpace(FromBatch):
    block_size: tuple[int, ...] = ()
    crops: tuple[tuple[int, ...], ...] = ()

    def _stored(self) -> tuple[Shape, tuple[Shape, ...]]:
        return self.block_size, self.crops


@operator
class BatchToSpaceND(FromBatch):
    block_shape: tuple[int, ...] = ()
    crops: tuple[tuple[int, ...], ...] = ()

    def _stored(self) -> tuple[Shape, tuple[Shape, ...]]:
        return self.block_shape, self.crops
