"""Rules for folds along axes."""

from __future__ import annotations

import math

from ohai.ops.attributes import ReduceMode
from ohai.ops.reduction import ReduceFusion
from ohai.phone.registry import WARNING, Faults, Site, name_of, rule


@rule(ReduceFusion)
def reduction(site: Site) -> Faults:
    if site.shape(1) == (0,):
        yield WARNING, "2.0.0 crashes on an empty list of axes; leave the input out"
    shape, axes = site.shape(), site.numbers(1)
    if site.op.mode == ReduceMode.ReduceMax and shape and axes and not site.is_integer:
        outermost = min(axis % len(shape) for axis in axes)
        if math.prod(shape[outermost + 1 :]) > 1:
            yield WARNING, "across an outer axis, 2.0.0 on x86 gives no maximum below 0"


@rule(ReduceFusion)
def spoiled_input(site: Site) -> Faults:
    is_in_place = site.op.mode in (ReduceMode.ReduceASum, ReduceMode.ReduceSumSquare)
    graph, x = site.survey.graph, site.node.inputs[0]
    if is_in_place and site.node in graph and graph.sole_user(x) is None:
        yield WARNING, f"in 2.0.0, {name_of(site.op.mode)} overwrites an input that others read"
