"""Padding and repetition."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.views import give_view
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.ops.attributes import PaddingMode
from ohai.ops.expanding import BroadcastTo, PadFusion, TileFusion
from ohai.sizes import between


@lowers(BroadcastTo)
def lower_broadcast(b: FragmentBuilder, op: BroadcastTo) -> None:
    give_view(b, b.input(0, None).broadcast(b.types[0].shape))


@lowers(TileFusion)
def lower_tile(b: FragmentBuilder, op: TileFusion) -> None:
    x = b.input(0, None)
    axes = zip(op.repeats(*b.operands), x.shape, x.strides, strict=True)
    pairs = [pair for count, size, stride in axes for pair in ((count, 0), (size, stride))]
    give_view(b, x.restrided([size for size, _ in pairs], [stride for _, stride in pairs]))


@lowers(PadFusion)
def lower_pad(b: FragmentBuilder, op: PadFusion) -> None:
    x, out, widths = b.input(0, None), b.output(strided=True), op.widths(*b.operands[:2])
    if op.padding_mode != PaddingMode.CONSTANT:
        _mirror(b, out, x, widths, skip=int(op.padding_mode == PaddingMode.REFLECT))
    elif len(b.operands) > 2:
        pad(b, out, x, widths, b.input(2, x.dtype).reshaped())
    else:
        pad(b, out, x, widths, b.table(np.asarray(op.constant_value).astype(x.dtype), x.dtype))


def pad(
    b: FragmentBuilder, out: View, x: View, widths: Sequence[tuple[int, int]], value: View
) -> None:
    for axis, (before, _) in enumerate(widths):
        end = before + x.shape[axis]
        copy(b, out.along(axis, between(0, before)), value)
        copy(b, out.along(axis, between(end, out.shape[axis])), value)
        out = out.along(axis, between(before, end))
    copy(b, out, x)


def _mirror(
    b: FragmentBuilder, out: View, x: View, widths: Sequence[tuple[int, int]], skip: int
) -> None:
    """From the last axis out, each margin copies what is filled in so far."""
    regions = [out]
    for axis, (before, _) in enumerate(widths):
        regions.append(regions[-1].along(axis, between(before, before + x.shape[axis])))
    copy(b, regions.pop(), x)
    for axis, region in reversed(list(enumerate(regions))):
        before, after = widths[axis]
        end = before + x.shape[axis]
        first, last = before + skip, end - 1 - skip
        leading, trailing = (
            between(first + before - 1, first - 1, -1),
            between(last, last - after, -1),
        )
        copy(b, region.along(axis, between(0, before)), region.along(axis, leading))
        copy(b, region.along(axis, between(end, end + after)), region.along(axis, trailing))
