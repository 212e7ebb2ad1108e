"""Rules for operators that reshape, slice, pad and scatter."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import Format, Shape, dtypes
from ohai.phone.rules import REFUSED, WARNING, WRONG, Faults, Site, name_of, rule
from ohai.support.text import dims


@rule("Flatten")
def flatten(site: Site) -> Faults:
    if site.op.axis < 0:
        yield REFUSED, f"it takes no negative axis, and this is {site.op.axis}"


@rule("Unsqueeze")
def unsqueeze(site: Site) -> Faults:
    rank = site.rank()
    if rank is not None:
        axes = [axis % (rank + len(site.op.axis)) for axis in site.op.axis]
        if axes != sorted(axes):
            yield WRONG, f"its axes {dims(site.op.axis)} must be in ascending order"


@rule("Transpose")
def transpose(site: Site) -> Faults:
    shape, order = site.shape(), site.numbers(1)
    users = site.survey.graph.users(site.node.outputs[0])
    is_reshaped = any(user.op.primitive == "Reshape" for user in users)
    if is_reshaped and shape and len(order) == len(shape) and seems_to_move_nothing(shape, order):
        yield WARNING, f"2.0.0 drops it, as it keeps the shape {dims(shape)} and a Reshape follows"


def seems_to_move_nothing(shape: Shape, order: Sequence[int]) -> bool:
    """Whether a transpose swaps only axes of equal lengths, leaving aside those of 1."""
    moved = [axis % len(shape) for axis in order if shape[axis] != 1]
    return moved != sorted(moved) and [shape[a] for a in moved] == [n for n in shape if n != 1]


@rule("Split")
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


@rule("StridedSlice")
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


@rule("StridedSlice")
def reversed_axis(site: Site) -> Faults:
    steps = site.shape(site.count - 1) if site.count > 3 else None
    if steps and steps[0] > 1 and min(site.numbers(site.count - 1), default=-1) < 0:
        yield WARNING, "if just one axis gets shorter, 2.0.0 ignores a negative step on another"


@rule("Crop")
def crop(site: Site) -> Faults:
    rank, op = site.rank(), site.op
    if rank and len(op.offsets) == 1 and op.offsets[0] and op.axis % rank < rank - 1:
        yield WARNING, "with float16 enabled, its one offset moves every later axis too"


@rule("TileFusion")
def tile(site: Site) -> Faults:
    rank = site.rank()
    if rank is not None and 0 < len(site.op.dims) < rank:
        yield WARNING, f"2.0.0 crashes unless dims {dims(site.op.dims)} lists every axis"


@rule("DepthToSpace")
def depth_to_space(site: Site) -> Faults:
    if site.op.block_size < 2:
        yield REFUSED, f"its block_size must be at least 2, and is {site.op.block_size}"


@rule("SpaceToDepth")
def space_to_depth(site: Site) -> Faults:
    if site.op.format != Format.NHWC:
        yield REFUSED, f"its format must be NHWC, and is {name_of(site.op.format)}"


@rule("Gather")
def gather(site: Site) -> Faults:
    if min(site.numbers(2), default=0) < 0:
        yield WARNING, "2.0.0 takes no negative axis"


@rule("GatherNd")
def gather_nd(site: Site) -> Faults:
    indices = site.values(1)
    if indices is not None and (indices < 0).any():
        yield WRONG, "negative indices do not wrap, and read outside the tensor"


@rule("ScatterNd")
def scatter_nd(site: Site) -> Faults:
    yield WARNING, "2.0.0 does not clear the elements that it is given no update for"


@rule("SparseToDense")
def sparse_to_dense(site: Site) -> Faults:
    shape = site.shape(1)
    if shape and shape[0] > 4:
        yield REFUSED, f"its result may have 4 axes, not {shape[0]}"
    elif site.dtype(2) == dtypes.FLOAT32:
        yield WRONG, "its float result is labelled int32"
