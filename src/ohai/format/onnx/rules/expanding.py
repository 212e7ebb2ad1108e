"""Padding and repetition."""

from __future__ import annotations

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
from ohai.format.onnx.rules.reshaping import integers
from ohai.graph import dtypes
from ohai.ops import expanding
from ohai.ops.attributes import PaddingMode


@rule(expanding.PadFusion, types=NUMBERS | {dtypes.INT8, dtypes.UINT8})
def pad(
    b: OnnxBuilder, op: expanding.PadFusion, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    widths = op.widths(x.stand_in, *(tensor.operand for tensor in given[:1]))
    if op.padding_mode == PaddingMode.CONSTANT:
        value = given[1] if len(given) > 1 else np.asarray(op.constant_value)
        return emit_pad(b, x, widths, b.reshape(b.cast(value, x.dtype), ()))
    if op.padding_mode == PaddingMode.REFLECT:
        return emit_pad(b, x, widths, mode="reflect")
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


def emit_pad(
    b: OnnxBuilder,
    x: OnnxTensor,
    widths: Sequence[tuple[int, int]],
    value: Source | None = None,
    mode: str = "constant",
) -> Source:
    if not any(map(any, widths)):
        return x
    return b.op("Pad", x, np.array(widths, np.int64).T.ravel(), value, mode=mode)
