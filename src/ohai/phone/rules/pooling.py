"""Rules for pools."""

from __future__ import annotations

from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion, pixel_counts
from ohai.phone.findings import REFUSED, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.support.text import dims

_MOST_POOL_PADDING = 50
POOLS = (AvgPoolFusion, MaxPoolFusion)


@rule(*POOLS)
def pool(site: Site) -> Faults:
    if max(site.op.pad, default=0) > _MOST_POOL_PADDING:
        yield Fault(REFUSED, f"its padding {dims(site.op.pad)} is over {_MOST_POOL_PADDING}")
    shape = site.shape()
    is_average = site.op.primitive == "AvgPoolFusion" and shape is not None and len(shape) == 4
    if is_average and shape and not pixel_counts(site.op.window(shape), shape[1:3]).all():
        yield Fault(REFUSED, "one of its windows lies wholly in the padding")
