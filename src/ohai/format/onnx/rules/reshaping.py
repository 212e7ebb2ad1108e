"""Operators that reshape, reorder, join, pad or repeat."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    Untranslatable,
    int64s,
)
from ohai.format.onnx.registry import NUMBERS, rule
from ohai.graph import Operator, Shape, dtypes
from ohai.ops import expanding, joining, layout, reshaping
from ohai.ops.attributes import PaddingMode
from ohai.ops.dropout import Dropout
from ohai.ops.shapes import inverse


def integers(b: OnnxBuilder, parameter: OnnxTensor) -> Source:
    """A shape or the like, which may be computed, as the int64 vector that ONNX wants."""
    if parameter.data is not None:
        return int64s(parameter.ints())
    return b.reshape(b.cast(parameter, dtypes.INT64), (math.prod(parameter.shape),))


@rule(reshaping.Reshaping)
def reshape(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    """The result's shape says it all, unless several of its sizes vary."""
    wanted = results[0].dims
    if isinstance(op, reshaping.Squeeze | reshaping.Unsqueeze) and not x.is_fixed:
        axes = given[0].ints() if given else op.axis
        if not axes:
            raise Untranslatable("without axes, its rank depends on sizes that vary")
        return b.op(op.primitive, x, int64s(axes))
    if wanted.count(-1) <= 1:
        return b.reshape(x, wanted)
    if isinstance(op, reshaping.Reshape):
        return b.op("Reshape", x, _with_fixed_sizes(b, integers(b, given[0]), wanted))
    if isinstance(op, reshaping.Flatten):
        return b.op("Flatten", x, axis=op.axis)
    if isinstance(op, reshaping.ExpandDims):
        return b.op("Unsqueeze", x, int64s(given[0].ints()))
    return b.reshape(x, wanted)


def _with_fixed_sizes(b: OnnxBuilder, computed: Source, known: Shape) -> Source:
    """Spells out those that never vary: a runtime must know a layer's channels to compile it."""
    if isinstance(computed, np.ndarray) or max(known) < 0:
        return computed
    sizes = (
        int64s([size]) if size >= 0 else b.op("Gather", computed, int64s([axis]))
        for axis, size in enumerate(known)
    )
    return b.op("Concat", *sizes, axis=0)


@rule(Dropout)
def dropout(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> list[Source]:
    return [x, b.op("Expand", x.scalar(1), b.op("Shape", x))]


@rule(layout.Transpose, layout.FormatTranspose)
def transpose(
    b: OnnxBuilder, op: layout.Rearranging, results: Results, *inputs: OnnxTensor
) -> Source:
    return b.transpose(inputs[0], op.arrangement(*(x.stand_in for x in inputs))[1])


@rule(layout.DepthMove)
def depth_move(b: OnnxBuilder, op: layout.DepthMove, results: Results, x: OnnxTensor) -> Source:
    if x.dtype != dtypes.FLOAT32:  # Runtimes have ONNX's own operators for little else.
        shape, order = op.arrangement(x.operand)
        return b.reshape(b.transpose(b.reshape(x, shape), order), results[0].shape)
    mode = {"mode": op.mode or "DCR"} if isinstance(op, layout.DepthToSpace) else {}
    moved = b.op(op.primitive, b.transpose(x, layout.TO_NCHW), blocksize=op.block_size, **mode)
    return b.transpose(moved, layout.TO_NHWC)


@rule(layout.ToBatch, types=NUMBERS)
def to_batch(
    b: OnnxBuilder, op: layout.ToBatch, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    block, widths = op.geometry(x.operand, *(tensor.operand for tensor in given))
    shape, end = results[0].shape, len(block) + 1
    padded = _pad(b, x, [(0, 0), *widths] + [(0, 0)] * (x.rank - end))
    cut = [size for pair in zip(shape[1:end], block, strict=True) for size in pair]
    blocks = b.reshape(padded, (x.size(0), *cut, *shape[end:]))
    return b.reshape(b.transpose(blocks, layout.blocks_first(len(block), x.rank)), shape)


@rule(layout.FromBatch)
def from_batch(
    b: OnnxBuilder, op: layout.FromBatch, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    block, crops = op.geometry(x.operand, *(tensor.operand for tensor in given))
    shape, end = results[0].shape, len(block) + 1
    order = inverse(layout.blocks_first(len(block), x.rank))
    blocks = b.transpose(b.reshape(x, (*block, shape[0], *x.shape[1:])), order)
    lengths = [count * size for count, size in zip(x.shape[1:end], block, strict=True)]
    whole = b.reshape(blocks, (shape[0], *lengths, *shape[end:]))
    starts = int64s(before for before, _ in crops)
    return b.op("Slice", whole, starts, starts + shape[1:end], int64s(range(1, end)))


@rule(joining.Concat)
def concat(b: OnnxBuilder, op: joining.Concat, results: Results, *parts: OnnxTensor) -> Source:
    return b.op("Concat", *(part for part in parts if 0 not in part.dims), axis=op.axis)


@rule(joining.Stack)
def stack(b: OnnxBuilder, op: joining.Stack, results: Results, *parts: OnnxTensor) -> Source:
    axis = op.axis % results[0].rank
    return b.op("Concat", *(b.op("Unsqueeze", x, int64s([axis])) for x in parts), axis=axis)


@rule(expanding.PadFusion, types=NUMBERS | {dtypes.INT8, dtypes.UINT8})
def pad(
    b: OnnxBuilder, op: expanding.PadFusion, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    widths = op.widths(x.stand_in, *(tensor.operand for tensor in given[:1]))
    if op.padding_mode == PaddingMode.CONSTANT:
        value = given[1] if len(given) > 1 else np.asarray(op.constant_value)
        return _pad(b, x, widths, b.reshape(b.cast(value, x.dtype), ()))
    if op.padding_mode == PaddingMode.REFLECT:
        return _pad(b, x, widths, mode="reflect")
    y: Source = x
    for axis, width in enumerate(widths):  # ONNX has no mirror that repeats the edge.
        if any(width):
            y = b.op(
                "Gather", y, np.pad(int64s(range(x.size(axis))), width, "symmetric"), axis=axis
            )
    return y


@rule(expanding.TileFusion)
def tile(
    b: OnnxBuilder, op: expanding.TileFusion, results: Results, x: OnnxTensor, counts: OnnxTensor
) -> Source:
    if counts.data is None and not op.dims and counts.shape == (x.rank,):
        return b.op("Tile", x, integers(b, counts))
    return b.op("Tile", x, int64s(op.repeats(x.stand_in, counts.operand))) if x.rank else x


@rule(expanding.BroadcastTo)
def broadcast_to(
    b: OnnxBuilder, op: expanding.BroadcastTo, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    wanted = results[0]
    if wanted.is_fixed:
        return b.op("Expand", x, int64s(wanted.shape))
    sizes = integers(b, given[0]) if given else int64s(op.shape)
    if isinstance(sizes, np.ndarray) and -1 in sizes[: max(0, len(sizes) - x.rank)]:
        raise Untranslatable("it needs fixed shapes")
    return b.op("Expand", x, b.op("Abs", sizes))  # Both -1 and 1 keep the input's size.


def _pad(
    b: OnnxBuilder,
    x: OnnxTensor,
    widths: Sequence[tuple[int, int]],
    value: Source | None = None,
    mode: str = "constant",
) -> Source:
    if not any(map(any, widths)):
        return x
    return b.op("Pad", x, np.array(widths, np.int64).T.ravel(), value, mode=mode)
