"""Gradients of the operators that cut or reverse a tensor."""

from __future__ import annotations

from typing import NamedTuple

from ohai.graph import Operator
from ohai.ops import slicing
from ohai.ops.arithmetic import AddN
from ohai.ops.joining import Concat, Stack
from ohai.ops.movement_gradients import StridedSliceGrad
from ohai.ops.shapes import resolve_axes
from ohai.train.derive.lengths import Dim, larger, smaller
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


class _Cut(NamedTuple):
    """The elements that were taken from one axis."""

    start: Dim
    length: Dim
    step: int = 1


@gradient_of(slicing.Split, slicing.Unstack)
def _split(op: slicing.Split | slicing.Unstack, out: Results, *inputs: Term) -> Gradients:
    first, *rest = map(out.gradient, range(len(out.values)))
    join = Concat(axis=op.axis) if isinstance(op, slicing.Split) else Stack(axis=op.axis)
    return first.apply(join, *rest) if rest else first


@gradient_of(slicing.Crop, slicing.SplitWithOverlap)
def _fixed_starts(op: slicing.Slicing, out: Results, x: Term, *others: Term) -> Gradients:
    """A SplitWithOverlap's pieces start elsewhere at another length, so its length is checked."""
    regions = op.regions(x.type, *(term.type for term in others))
    placed = []
    for dy, region in zip(out.gradients, regions, strict=True):
        if dy is not None:
            cuts = [_Cut(taken.start, n) for taken, n in zip(region, dy.shape, strict=True)]
            placed.append(_placed(dy, cuts, x))
    dx = placed[0].apply(AddN(), *placed[1:]) if len(placed) > 1 else placed[0]
    if isinstance(op, slicing.SplitWithOverlap):
        (axis,), shape = resolve_axes([op.split_dim], x.rank), list(x.shape)
        shape[axis] = x.type.shape[axis]
        dx = dx.checked_reshape(tuple(shape))
    return dx


@gradient_of(slicing.SliceFusion)
def _slice(op: slicing.SliceFusion, out: Results, x: Term, begin: Term, size: Term) -> Gradients:
    given = begin.entries()
    starts = dict(zip(resolve_axes(op.axes or range(len(given)), x.rank), given, strict=True))
    return _placed(out.dy, [_Cut(starts.get(a, 0), n) for a, n in enumerate(out.y.shape)], x)


@gradient_of(slicing.StridedSlice)
def _strided_slice(
    op: slicing.StridedSlice, out: Results, x: Term, begin: Term, end: Term, *others: Term
) -> Gradients:
    starts = begin.entries()
    steps = (others[-1].type.ints() if others else ()) or (1,) * len(starts)
    cuts = [_Cut(0, size) for size in x.shape]
    if len(others) == 2:  # ONNX's form.
        axes = resolve_axes(others[0].type.ints() or range(len(starts)), x.rank)
        for axis, start, step in zip(axes, starts, steps, strict=True):
            cuts[axis] = _Cut(_inside(start, x.shape[axis], step), out.y.shape[axis], step)
        return _placed(out.dy, cuts, x)

    axis = result_axis = 0
    naming = [not (op.ellipsis_mask | op.new_axis_mask) >> at & 1 for at in range(len(starts))]
    for entry, (start, step) in enumerate(zip(starts, steps, strict=True)):
        bit = 1 << entry
        if op.ellipsis_mask & bit:
            skipped = x.rank - sum(naming)
            axis, result_axis = axis + skipped, result_axis + skipped
        elif op.new_axis_mask & bit:
            result_axis += 1
        elif op.shrink_axis_mask & bit:
            cuts[axis] = _Cut(0 if op.begin_mask & bit else _inside(start, x.shape[axis], 1), 1)
            axis += 1
        else:
            start = (0 if step > 0 else -1) if op.begin_mask & bit else start
            cuts[axis] = _Cut(_inside(start, x.shape[axis], step), out.y.shape[result_axis], step)
            axis, result_axis = axis + 1, result_axis + 1
    return _placed(out.dy, cuts, x)


def _inside(start: Dim, size: Dim, step: int) -> Dim:
    """Where a slice really starts. A negative start counts from the end."""
    if start == 0:
        return 0
    is_negative = smaller(larger(0 - start, 0), 1)
    return smaller(larger(start + size * is_negative, 0), size if step > 0 else size - 1)


def _placed(dy: Term, cuts: list[_Cut], x: Term) -> Term:
    """Zeros of the shape of x, with dy where it was cut from."""
    dy = dy.reshape([cut.length for cut in cuts])
    if all(cut.step == 1 for cut in cuts):
        pairs = zip(cuts, x.shape, strict=True)
        dx = dy.pad([(cut.start, size - cut.length - cut.start) for cut, size in pairs])
        return dx if dx is dy else x.builder.assume(dx, x.shape)
    # An end of -1 would mean the last element, so one that runs backwards counts from the end.
    ends = [
        cut.start + cut.length * cut.step - (size if cut.step < 0 else 0)
        for cut, size in zip(cuts, x.shape, strict=True)
    ]
    starts, _, steps = zip(*cuts, strict=True)
    return dy.apply(StridedSliceGrad(), *map(x.builder.ints, (x.shape, starts, ends, steps)))


@gradient_of(slicing.ReverseV2)
def _reverse(op: Operator, out: Results, x: Term, *others: Term) -> Gradients:
    return out.dy.apply(op, *others)
