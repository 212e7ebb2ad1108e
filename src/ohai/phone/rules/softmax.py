"""Rules for softmax and its logarithm."""

from __future__ import annotations

from ohai.ops.softmax import LogSoftmax, Softmax
from ohai.phone.registry import WARNING, Faults, Site, rule


@rule(Softmax, LogSoftmax)
def softmax_axis(site: Site) -> Faults:
    axes = site.op.axis if isinstance(site.op.axis, tuple) else (site.op.axis,)
    if min(axes, default=0) < -1:
        yield WARNING, f"2.0.0 takes no negative axis but -1, and this is {min(axes)}"
