"""Rules for normalisations."""

from __future__ import annotations

from ohai.ops.normalization import LRN
from ohai.phone.findings import WRONG, Fault, Faults
from ohai.phone.registry import Site, rule


@rule(LRN)
def window_of_all_channels(site: Site) -> Faults:
    if (shape := site.shape()) and shape[-1] == 2 * site.op.depth_radius + 1:
        yield Fault(WRONG, f"it skips the middle one of {shape[-1]} channels that fill its window")
