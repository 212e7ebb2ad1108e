"""Rules for folds along axes."""

from __future__ import annotations

import math

from ohai.ops.attributes import ReduceMode
from ohai.ops.reduction import ReduceFusion
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, name_of, rule


@rule(ReduceFusion)
def reduction(site: Site) -> Faults:
    if site.count > 1 and site.values(1) is None:
        yield Fault(REFUSED, "it needs its axes when the model is built")
    shape, axes = site.shape(), site.numbers(1)
    if site.op.mode == ReduceMode.ReduceMax and shape and axes and not site.is_integer:
        outermost = min(axis % len(shape) for axis in axes)
        if math.prod(shape[outermost + 1 :]) > 1:
            yield Fault(WARNING, "across an outer axis, it gives no maximum below 0")


@rule(ReduceFusion)
def spoiled_input(site: Site) -> Faults:
    is_in_place = site.op.mode in (ReduceMode.ReduceASum, ReduceMode.ReduceSumSquare)
    graph, x = site.graph, site.node.inputs[0]
    if is_in_place and not site.is_integer and graph.sole_user(x) is None:
        yield Fault(WRONG, f"{name_of(site.op.mode)} overwrites an input that others read")
