"""Gradients of the operators that reshape, cut, join, gather or resample a tensor."""

from __future__ import annotations

import math

import numpy as np

from ohai.graph import Array, Operator, dtypes
from ohai.ops import expanding, layout, slicing
from ohai.ops.arithmetic import AddN
from ohai.ops.attributes import PaddingMode
from ohai.ops.image import Resize, resample
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat, Stack
from ohai.ops.movement_gradients import StridedSliceGrad
from ohai.ops.reshaping import Reshaping
from ohai.ops.scatter import UnsortedSegmentSum
from ohai.ops.shapes import inverse, resolve_axis
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(Reshaping)
def _reshape(op: Operator, out: Results, x: Term, *shape: Term) -> Gradients:
    return out.dy


@gradient_of(layout.Rearranging)
def _rearrange(op: layout.Rearranging, out: Results, *inputs: Term) -> Gradients:
    shape, permutation = op.arrangement(*(term.type for term in inputs))
    moved = out.dy.reshape([shape[axis] for axis in permutation])
    return moved.transpose(inverse(permutation))


@gradient_of(layout.BatchMove)
def _move_batch(op: layout.BatchMove, out: Results, *inputs: Term) -> Gradients:
    block, margins = op.geometry(*(term.type for term in inputs))
    if isinstance(op, layout.ToBatch):
        return out.dy.apply(layout.BatchToSpace(block_size=block, crops=tuple(margins)))
    return out.dy.apply(layout.SpaceToBatchND(block_shape=block, paddings=tuple(margins)))


@gradient_of(Concat, Stack)
def _join(op: Concat | Stack, out: Results, *parts: Term) -> Gradients:
    if len(parts) == 1:
        return out.dy
    axis = resolve_axis(op.axis, out.y.rank)
    sizes = tuple(1 if isinstance(op, Stack) else part.shape[axis] for part in parts)
    split = slicing.Split(output_num=len(parts), size_splits=sizes, axis=axis)
    return out.dy.builder.apply_many(split, [out.dy], len(parts))


@gradient_of(slicing.Split, slicing.Unstack)
def _split(op: slicing.Split | slicing.Unstack, out: Results, *inputs: Term) -> Gradients:
    regions = op.regions(*(term.type for term in inputs))
    first, *rest = (out.gradient(i).reshape(tuple(map(len, r))) for i, r in enumerate(regions))
    return first.apply(Concat(axis=op.axis), *rest) if rest else first


@gradient_of(slicing.Slicing)
def _slice(op: slicing.Slicing, out: Results, x: Term, *bounds: Term) -> Gradients:
    regions = op.regions(x.type, *(term.type for term in bounds))
    pieces = zip(out.gradients, regions, strict=True)
    first, *rest = (_placed(dy, region, x) for dy, region in pieces if dy is not None)
    return first.apply(AddN(), *rest) if rest else first


def _placed(dy: Term, region: slicing.Region, x: Term) -> Term:
    """Zeros of the shape of x, with dy in `region`."""
    dy = dy.reshape(tuple(map(len, region)))
    if all(indices.step == 1 for indices in region):
        return dy.pad([(r.start, size - r.stop) for r, size in zip(region, x.shape, strict=True)])
    # An end of -1 would mean the last element, and not the place before the first.
    to_the_start = sum(1 << axis for axis, indices in enumerate(region) if indices.stop < 0)
    bounds = zip(*((indices.start, indices.stop, indices.step) for indices in region), strict=True)
    operands = map(x.builder.ints, (x.shape, *bounds))
    return dy.apply(StridedSliceGrad(end_mask=to_the_start), *operands)


@gradient_of(expanding.PadFusion)
def _pad(op: expanding.PadFusion, out: Results, x: Term, *others: Term) -> Gradients:
    widths = op.widths(x.type, *(term.type for term in others[:1]))
    if op.padding_mode == PaddingMode.CONSTANT:
        return out.dy.crop([before for before, _ in widths], x.shape)
    dx = out.dy
    for axis, pair in enumerate(widths):
        if any(pair):
            padded = op.reference(_identity(x.shape[axis]), np.array([0, 0, *pair]))
            dx = dx.mix(axis, padded)
    return dx


@gradient_of(Resize)
def _resize(op: Resize, out: Results, x: Term, *size: Term) -> Gradients:
    """As two matrix products, because ResizeGrad has neither half-pixel nor cubic forms."""
    dx = out.dy
    for axis in (1, 2):
        samples = op.samples(x.shape[axis], out.y.shape[axis])
        lines = _identity(x.shape[axis])[:, :, None, None]
        dx = dx.mix(axis, resample(lines, 1, samples)[:, :, 0, 0])
    return dx


def _identity(size: int) -> Array:
    """A linear map of its rows gives the matrix of that map's adjoint."""
    return np.eye(size, dtype=dtypes.FLOAT32)


@gradient_of(expanding.BroadcastTo)
def _broadcast(op: Operator, out: Results, x: Term, *shape: Term) -> Gradients:
    return out.dy.sum_to(x.shape)


@gradient_of(expanding.TileFusion)
def _tile(op: expanding.TileFusion, out: Results, x: Term, multiples: Term) -> Gradients:
    shape: list[int] = []
    copy_axes = []
    for copies, size in zip(op.repeats(x.type, multiples.type), x.shape, strict=True):
        if copies > 1:
            copy_axes.append(len(shape))
            shape.append(copies)
        shape.append(size)
    return out.dy.reshape(shape).sum(copy_axes)


@gradient_of(Gather)
def _gather(op: Operator, out: Results, x: Term, indices: Term, *given: Term) -> Gradients:
    axis = resolve_axis(given[0].type.one_int() if given else 0, x.rank)
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    # Named, so that it can grow with an embedding table.
    count = x.builder.ints([x.shape[axis]], f"rows.{x.value.name}" if axis == 0 else "")
    ids = indices.cast(dtypes.INT32).reshape((indices.size,))
    ids = ids + (ids < 0) * count
    if axis == 0:
        return out.dy.reshape((ids.size, *x.shape[1:])).apply(UnsortedSegmentSum(), ids, count)
    rows = out.dy.reshape((outer, ids.size, inner)).transpose((1, 0, 2))
    return rows.apply(UnsortedSegmentSum(), ids, count).transpose((1, 0, 2))
