"""Gradients of the operators that reshape, join, gather or resample a tensor."""

from __future__ import annotations

import itertools

from ohai.graph import Operator, dtypes
from ohai.ops import expanding, layout, slicing
from ohai.ops.attributes import PaddingMode
from ohai.ops.image import Resize
from ohai.ops.indexing import Gather, ReverseSequence
from ohai.ops.joining import Concat, Stack
from ohai.ops.reduction import CumSum
from ohai.ops.reshaping import Reshaping
from ohai.ops.scatter import UnsortedSegmentSum
from ohai.ops.shapes import inverse, resolve_axes, resolve_axis
from ohai.train.derive.lengths import Dim, Dims, product
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(Reshaping)
def _reshape(op: Operator, out: Results, x: Term, *shape: Term) -> Gradients:
    return out.dy


@gradient_of(layout.Transpose, layout.FormatTranspose)
def _transpose(op: layout.Rearranging, out: Results, *inputs: Term) -> Gradients:
    return out.dy.transpose(inverse(op.arrangement(*(term.type for term in inputs))[1]))


@gradient_of(layout.DepthMove)
def _move_depth(op: layout.DepthMove, out: Results, x: Term) -> Gradients:
    block, permutation = op.block_size, op.arrangement(x.type)[1]
    if isinstance(op, layout.DepthToSpace):
        count, height, width, _ = x.shape
        moved: Dims = count, height, block, width, block, out.y.shape[3]
    else:
        count, height, width, _ = out.y.shape
        moved = count, height, width, block, block, x.shape[3]
    return out.dy.reshape(moved).transpose(inverse(permutation))


@gradient_of(layout.BatchMove)
def _move_batch(op: layout.BatchMove, out: Results, x: Term, *given: Term) -> Gradients:
    block, margins = op.geometry(x.type, *(term.type for term in given))
    if isinstance(op, layout.ToBatch):
        return out.dy.apply(layout.BatchToSpace(block_size=block, crops=tuple(margins)), *given)
    return out.dy.apply(layout.SpaceToBatchND(block_shape=block, paddings=tuple(margins)), *given)


@gradient_of(Concat, Stack)
def _join(op: Concat | Stack, out: Results, *parts: Term) -> Gradients:
    if len(parts) == 1:
        return out.dy
    axis, builder = resolve_axis(op.axis, out.y.rank), out.dy.builder
    sizes = [1 if isinstance(op, Stack) else part.shape[axis] for part in parts]
    written = tuple(size if isinstance(size, int) else -1 for size in sizes)
    if written.count(-1) <= 1:
        split = slicing.Split(output_num=len(parts), size_splits=written, axis=axis)
        return builder.apply_many(split, [out.dy], len(parts))
    starts = itertools.accumulate(sizes[:-1], initial=0)
    return [
        out.dy.crop([start if at == axis else 0 for at in range(part.rank)], part.shape)
        for start, part in zip(starts, parts, strict=True)
    ]


@gradient_of(slicing.ReverseV2, ReverseSequence)
def _reverse(op: Operator, out: Results, x: Term, *others: Term) -> Gradients:
    return out.dy.apply(op, *others)


@gradient_of(expanding.PadFusion)
def _pad(op: expanding.PadFusion, out: Results, x: Term, *others: Term) -> Gradients:
    flat = others[0].entries() if others else sum(op.widths(x.type), ())
    if op.padding_mode == PaddingMode.CONSTANT:
        return out.dy.crop(flat[::2], x.shape)
    dx = out.dy
    for axis, pair in enumerate(zip(flat[::2], flat[1::2], strict=True)):
        if pair != (0, 0):
            padded = _identity(x, axis).apply(
                op.replace(paddings=()), x.builder.ints((0, 0, *pair))
            )
            dx = dx.mix(axis, padded)
    return dx


@gradient_of(Resize)
def _resize(op: Resize, out: Results, x: Term, *size: Term) -> Gradients:
    """As two matrix products, because ResizeGrad has neither half-pixel nor cubic forms."""
    dx = out.dy
    for axis in (1, 2):
        old, new = x.shape[axis], out.y.shape[axis]
        lines = _identity(x, axis).reshape((old, old, 1, 1)).apply(op, x.builder.ints((new, 1)))
        dx = dx.mix(axis, lines.reshape((old, new)))
    return dx


def _identity(x: Term, axis: int) -> Term:
    """A linear map of its rows gives the matrix of that map's adjoint."""
    size = x.shape[axis]
    counts = x.builder.ones((size,)).apply(CumSum(), x.builder.ints([0]))
    return counts.reshape((size, 1)).equals(counts.reshape((1, size)))


@gradient_of(expanding.BroadcastTo)
def _broadcast(op: Operator, out: Results, x: Term, *shape: Term) -> Gradients:
    return out.dy.sum_to(x.shape)


@gradient_of(expanding.TileFusion)
def _tile(op: expanding.TileFusion, out: Results, x: Term, multiples: Term) -> Gradients:
    given = multiples.entries()
    by_axis = dict(zip(resolve_axes(op.dims or range(len(given)), x.rank), given, strict=True))
    shape: list[Dim] = []
    copy_axes = []
    for axis, size in enumerate(x.shape):
        if by_axis.get(axis, 1) != 1:
            copy_axes.append(len(shape))
            shape.append(by_axis[axis])
        shape.append(size)
    return out.dy.reshape(shape).sum(copy_axes)


@gradient_of(Gather)
def _gather(op: Operator, out: Results, x: Term, indices: Term, *given: Term) -> Gradients:
    axis = resolve_axis(given[0].type.one_int() if given else 0, x.rank)
    outer, inner = product(x.shape[:axis]), product(x.shape[axis + 1 :])
    # Named, so that it can grow with an embedding table.
    count = x.builder.ints([x.shape[axis]], f"rows.{x.value.name}" if axis == 0 else "")
    ids = indices.cast(dtypes.INT32).reshape((indices.size,))
    ids = ids + (ids < 0) * count
    if axis == 0:
        return out.dy.reshape((ids.size, *x.shape[1:])).apply(UnsortedSegmentSum(), ids, count)
    rows = out.dy.reshape((outer, ids.size, inner)).transpose((1, 0, 2))
    return rows.apply(UnsortedSegmentSum(), ids, count).transpose((1, 0, 2))
