"""Rules for the operators that cut a tensor."""

from __future__ import annotations

from ohai.ops.slicing import Crop, Split, StridedSlice
from ohai.phone.registry import REFUSED, WARNING, Faults, Site, rule
from ohai.support.text import dims


@rule(Split)
def split(site: Site) -> Faults:
    sizes = site.numbers(1) if site.count > 1 else list(site.op.size_splits)
    shape, pieces = site.shape(), len(site.node.outputs)
    if 0 in sizes:
        yield WARNING, "2.0.0 crashes on an empty piece"
    if -1 in sizes[:-1]:
        yield REFUSED, f"in its sizes {dims(sizes)}, only the last may be -1"
    elif (
        site.count == 1
        and not sizes
        and shape
        and pieces
        and -len(shape) <= site.op.axis < len(shape)
    ):
        length = shape[site.op.axis]
        if length % pieces:
            yield WARNING, f"2.0.0 cannot split {length} into {pieces} without a list of sizes"


@rule(StridedSlice)
def strided_slice(site: Site) -> Faults:
    if site.count != 4:
        return
    op, shape = site.op, site.shape()
    for entry, stride in enumerate(site.numbers(3)):
        if stride < 0 and (op.begin_mask | op.end_mask) >> entry & 1:
            yield WARNING, "2.0.0 crashes on a masked axis with a negative stride"
            break
    if shape is None or op.ellipsis_mask or op.new_axis_mask:
        return
    for position, mask, reach in (1, op.begin_mask, 0), (2, op.end_mask | op.shrink_axis_mask, 1):
        for axis, (bound, size) in enumerate(zip(site.numbers(position), shape, strict=False)):
            if not mask >> axis & 1 and not -size - reach <= bound < size + reach:
                yield REFUSED, f"its bound {bound} is outside axis {axis} of {dims(shape)}"
                return


@rule(StridedSlice)
def reversed_axis(site: Site) -> Faults:
    steps = site.shape(site.count - 1) if site.count > 3 else None
    if steps and steps[0] > 1 and min(site.numbers(site.count - 1), default=-1) < 0:
        yield WARNING, "if just one axis gets shorter, 2.0.0 ignores a negative step on another"


@rule(StridedSlice)
def empty_slice(site: Site) -> Faults:
    result = site.survey.type_of(site.node.outputs[0])
    if result and 0 in result.shape and 0 not in (site.shape() or (0,)):
        yield WARNING, "2.0.0 may crash when it leaves nothing"


@rule(Crop)
def crop(site: Site) -> Faults:
    rank, op = site.rank(), site.op
    if rank and len(op.offsets) == 1 and op.offsets[0] and op.axis % rank < rank - 1:
        yield WARNING, "with float16 enabled, its one offset moves every later axis too"
