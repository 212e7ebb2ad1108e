"""Rules for the operators that cut a tensor."""

from __future__ import annotations

import operator

from ohai.ops.slicing import Crop, ReverseV2, Split, StridedSlice
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import WHEEL, Release, before
from ohai.support.text import dims


@rule(ReverseV2)
def reverse(site: Site) -> Faults:
    if (site.rank() or 0) > 4:
        yield Fault(REFUSED, "it reverses tensors of at most 4 axes")


@rule(Split)
def split(site: Site) -> Faults:
    sizes = site.numbers(1) if site.count > 1 else list(site.op.size_splits)
    shape, pieces = site.shape(), len(site.node.outputs)
    if 0 in sizes:
        yield Fault(REFUSED, "it takes no empty piece")
    if -1 in sizes[:-1]:
        yield Fault(REFUSED, f"in its sizes {dims(sizes)}, only the last may be -1")
    elif (
        site.count == 1
        and not sizes
        and shape
        and pieces
        and -len(shape) <= site.op.axis < len(shape)
    ):
        length = shape[site.op.axis]
        if length % pieces:
            yield Fault(
                REFUSED,
                f"it cannot split {length} into {pieces} without a list of sizes",
                before(Release.V2_7),
            )


@rule(StridedSlice)
def strided_slice(site: Site) -> Faults:
    if site.count != 4:
        return
    op, shape = site.op, site.shape()
    for entry, stride in enumerate(site.numbers(3)):
        if stride < 0 and (op.begin_mask | op.end_mask) >> entry & 1:
            yield Fault(REFUSED, "it crashes on a masked axis with a negative stride", WHEEL)
            break
    if shape is None or op.ellipsis_mask or op.new_axis_mask:
        return
    for position, mask, reach in (1, op.begin_mask, 0), (2, op.end_mask | op.shrink_axis_mask, 1):
        for axis, (bound, size) in enumerate(zip(site.numbers(position), shape, strict=False)):
            if not mask >> axis & 1 and not -size - reach <= bound < size + reach:
                yield Fault(REFUSED, f"its bound {bound} is outside axis {axis} of {dims(shape)}")
                return


@rule(StridedSlice)
def reversed_axis(site: Site) -> Faults:
    """Where just one axis gets shorter, a quick path takes the others as they are."""
    x, y = site.shape(), site.result_shape
    steps = site.numbers(site.count - 1) if site.count > 3 else []
    if not (x and y and len(x) == len(y) and min(steps, default=0) < 0):
        return
    axes = (site.numbers(3) if site.count == 5 else []) or range(len(x))
    flipped = [axis for axis, step in zip(axes, steps, strict=False) if step < 0 and x[axis] > 1]
    if sum(map(operator.ne, x, y)) == 1 and any(x[axis] == y[axis] for axis in flipped):
        yield Fault(WRONG, "it shortens one axis, and ignores the negative step on another")


@rule(StridedSlice)
def bounds_past_each_other(site: Site) -> Faults:
    x = site.shape()
    if site.count < 4 or x is None or any(site.op.attributes.values()):
        return
    starts, ends, steps = map(site.numbers, (1, 2, site.count - 1))
    axes = site.numbers(3) if site.count == 5 else []
    for start, end, axis, step in zip(starts, ends, axes or range(len(x)), steps, strict=False):
        first, last, _ = slice(start, end, step or 1).indices(x[axis])
        if start > x[axis] or (step < 0 and start == x[axis]):
            yield Fault(site.refusal, f"it starts at {start}, beyond axis {axis} of {dims(x)}")
        elif (first - last) / step >= 2 - 1 / abs(step):  # Its length comes out below 0.
            yield Fault(
                site.refusal, f"it crashes, as it ends before it starts on axis {axis}", WHEEL
            )


@rule(Crop)
def crop(site: Site) -> Faults:
    rank, op = site.rank(), site.op
    if rank and len(op.offsets) == 1 and op.offsets[0] and op.axis % rank < rank - 1:
        yield Fault(
            WARNING,
            "with float16 enabled, its one offset moves every later axis too",
            was_run=False,
        )
