"""Rules for reshapes."""

from __future__ import annotations

from ohai.ops.reshaping import Flatten, Unsqueeze
from ohai.phone.findings import REFUSED, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.support.text import dims


@rule(Flatten)
def flatten(site: Site) -> Faults:
    if site.op.axis < 0:
        yield Fault(REFUSED, f"it takes no negative axis, and this is {site.op.axis}")


@rule(Unsqueeze)
def unsqueeze(site: Site) -> Faults:
    rank = site.rank()
    if rank is not None:
        axes = [axis % (rank + len(site.op.axis)) for axis in site.op.axis]
        if axes != sorted(axes):
            yield Fault(WRONG, f"its axes {dims(site.op.axis)} must be in ascending order")
