"""Rules for gathers."""

from __future__ import annotations

from ohai.ops.indexing import Gather, GatherNd
from ohai.phone.registry import WARNING, WRONG, Faults, Site, rule


@rule(Gather)
def gather(site: Site) -> Faults:
    if min(site.numbers(2), default=0) < 0:
        yield WARNING, "2.0.0 takes no negative axis"


@rule(GatherNd)
def gather_nd(site: Site) -> Faults:
    indices = site.values(1)
    if indices is not None and (indices < 0).any():
        yield WRONG, "negative indices do not wrap, and read outside the tensor"
