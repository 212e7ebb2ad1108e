"""Rules for the operators that reorder elements."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import Format, Shape
from ohai.ops.layout import DepthToSpace, SpaceToDepth, Transpose
from ohai.phone.registry import REFUSED, WARNING, Faults, Site, name_of, rule
from ohai.support.text import dims


@rule(Transpose)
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


@rule(DepthToSpace)
def depth_to_space(site: Site) -> Faults:
    if site.op.block_size < 2:
        yield REFUSED, f"its block_size must be at least 2, and is {site.op.block_size}"


@rule(SpaceToDepth)
def space_to_depth(site: Site) -> Faults:
    if site.op.format != Format.NHWC:
        yield REFUSED, f"its format must be NHWC, and is {name_of(site.op.format)}"
