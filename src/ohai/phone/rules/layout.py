"""Rules for the operators that reorder elements."""

from __future__ import annotations

from ohai.graph import Format
from ohai.ops.layout import DepthToSpace, SpaceToDepth, Transpose
from ohai.ops.reshaping import Reshape
from ohai.phone.findings import REFUSED, WRONG, Fault, Faults
from ohai.phone.registry import Site, name_of, rule
from ohai.phone.releases import WHEEL


@rule(Transpose)
def transpose(site: Site) -> Faults:
    """Phones are built without the pass that does this."""
    (x, *_), (y, *_) = site.node.inputs, site.node.outputs
    reader = site.graph.sole_user(y)
    if site.is_late or not (site.graph.producer(x) and reader and isinstance(reader.op, Reshape)):
        return
    shape, order = site.shape(), site.numbers(1)
    if shape is None or len(order) != len(shape):
        return
    moved = [axis % len(shape) for axis in order if shape[axis] != 1]
    built = site.subject.built.type_of(x)
    is_dropped = shape == site.result_shape or (built and built.shape == site.built_shape)
    if is_dropped and moved != sorted(moved):
        yield Fault(
            WRONG, "it is dropped, as it keeps its input's shape and a Reshape follows", WHEEL
        )


@rule(DepthToSpace)
def depth_to_space(site: Site) -> Faults:
    if site.op.block_size < 2:
        yield Fault(REFUSED, f"its block_size must be at least 2, and is {site.op.block_size}")


@rule(SpaceToDepth)
def space_to_depth(site: Site) -> Faults:
    if site.op.format != Format.NHWC:
        yield Fault(REFUSED, f"its format must be NHWC, and is {name_of(site.op.format)}")
