"""Operators whose outputs are regions of their first input."""

from __future__ import annotations

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    int64s,
)
from ohai.format.onnx.registry import rule
from ohai.format.onnx.rules.reshaping import integers
from ohai.ops.slicing import Region, Slicing, StridedSlice

# As an end, before the first element: -1 would mean the last.
_BEFORE_THE_START = -(1 << 31)
_PAST_THE_END = (1 << 31) - 1


@rule(Slicing)
def slicing(
    b: OnnxBuilder, op: Slicing, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> list[Source]:
    regions = op.regions(x.stand_in, *(tensor.operand for tensor in given))
    pairs = zip(regions, results, strict=False)
    return [_take(b, x, region, result) for region, result in pairs]


@rule(StridedSlice)
def strided_slice(
    b: OnnxBuilder, op: StridedSlice, results: Results, x: OnnxTensor, *bounds: OnnxTensor
) -> list[Source]:
    """The form with axes and steps is ONNX's own, which copes with sizes and bounds that vary."""
    if len(bounds) < 4 or (x.is_fixed and all(bound.data is not None for bound in bounds)):
        return slicing(b, op, results, x, *bounds)
    return [b.op("Slice", x, *(None if 0 in v.dims else integers(b, v) for v in bounds))]


def _take(b: OnnxBuilder, x: OnnxTensor, region: Region, result: OnnxTensor) -> Source:
    whole = x.stand_in.shape
    cuts = {axis: indices for axis, indices in enumerate(region) if indices != range(whole[axis])}
    y: Source = x
    if cuts:
        bounds = [_bounds(indices, x, axis) for axis, indices in cuts.items()]
        starts, ends, steps = map(int64s, zip(*bounds, strict=True))
        y = b.op("Slice", x, starts, ends, int64s(cuts), steps)
    kept = tuple(len(cuts[i]) if i in cuts and size >= 0 else size for i, size in enumerate(x.dims))
    return y if kept == result.dims else b.reshape(y, result.dims)


def _bounds(indices: range, x: OnnxTensor, axis: int) -> tuple[int, int, int]:
    whole = x.stand_in.shape[axis]
    # A tail whose start does not count from the end is the same slice at any size.
    if x.dims[axis] < 0 and indices == range(indices.start, whole) and 2 * indices.start < whole:
        return indices.start, _PAST_THE_END, 1
    end = min(indices.stop, x.size(axis)) if indices.stop >= 0 else _BEFORE_THE_START
    return indices.start, end, indices.step
