"""Operators that only move data. Most give a view and cost nothing until something reads it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.planning.homes import parts
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import RANK, copy
from ohai.cpu.steps.views import View
from ohai.graph import Operator
from ohai.ops.attributes import PaddingMode
from ohai.ops.expanding import BroadcastTo, PadFusion, TileFusion
from ohai.ops.generation import ConstantOfShape, Fill, FilledLike
from ohai.ops.joining import Concat, Stack
from ohai.ops.layout import Rearranging
from ohai.ops.reshaping import Reshaping
from ohai.ops.slicing import Slicing
from ohai.sizes import between


def _give(b: FragmentBuilder, view: View, index: int = 0) -> None:
    """An output is `view` in the output's shape, by way of a copy if strides cannot say it."""
    reshaped = view.try_reshape(b.types[index].shape)
    if reshaped is not None and (reshaped.rank <= RANK or reshaped.is_dense):
        b.result(reshaped, index)  # Any view that is handed on can be copied in one step.
    else:
        copy(b, b.output(index).reshaped(*view.shape), view)


@lowers(Reshaping)
def lower_reshape(b: FragmentBuilder, op: Reshaping) -> None:
    _give(b, b.input(0, None))


@lowers(Rearranging)
def lower_rearrangement(b: FragmentBuilder, op: Rearranging) -> None:
    shape, permutation = op.arrangement(*b.operands)
    _give(b, b.reshaped(b.input(0, None), shape).permuted(permutation))


@lowers(Slicing)
def lower_slice(b: FragmentBuilder, op: Slicing) -> None:
    for index, region in enumerate(op.regions(*b.operands)[: len(b.types)]):
        view = b.input(0, None)
        for axis, indices in enumerate(region):
            view = view.along(axis, indices)
        if view.size:
            _give(b, view, index)


@lowers(BroadcastTo)
def lower_broadcast(b: FragmentBuilder, op: BroadcastTo) -> None:
    _give(b, b.input(0, None).broadcast(b.types[0].shape))


@lowers(Fill, FilledLike, ConstantOfShape)
def lower_fill(b: FragmentBuilder, op: Operator) -> None:
    result = b.types[0]
    if isinstance(op, Fill):
        value = b.input(0, None)
        if value.size != 1 or value.dtype != result.dtype or b.operands[1].ints() != result.shape:
            raise NotNative
    else:
        like = np.ones((), result.dtype) if isinstance(op, FilledLike) else np.ones(1, np.int32)
        value = b.table(op.reference(like), result.dtype)
    _give(b, value.reshaped().broadcast(result.shape))


@lowers(TileFusion)
def lower_tile(b: FragmentBuilder, op: TileFusion) -> None:
    x = b.input(0, None)
    axes = zip(op.repeats(*b.operands), x.shape, x.strides, strict=True)
    pairs = [pair for count, size, stride in axes for pair in ((count, 0), (size, stride))]
    _give(b, x.restrided([size for size, _ in pairs], [stride for _, stride in pairs]))


@lowers(Concat, Stack)
def lower_join(b: FragmentBuilder, op: Concat | Stack) -> None:
    for part, source in zip(parts(op, b.output(strided=True), b.operands), b.inputs, strict=True):
        copy(b, part, source)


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
