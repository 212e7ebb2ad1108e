"""Rules for softmax and its logarithm."""

from __future__ import annotations

from ohai.ops.softmax import LogSoftmax, Softmax
from ohai.phone.findings import REFUSED, Fault, Faults
from ohai.phone.registry import Site, rule


@rule(Softmax, LogSoftmax)
def softmax_axis(site: Site) -> Faults:
    axes = site.op.axis if isinstance(site.op.axis, tuple) else (site.op.axis,)
    if min(axes, default=0) < -1:
        yield Fault(REFUSED, f"it takes no negative axis but -1, and this is {min(axes)}")
