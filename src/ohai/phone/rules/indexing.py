"""Rules for gathers."""

from __future__ import annotations

from ohai.ops.indexing import Gather, GatherNd
from ohai.phone.findings import REFUSED, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import Release, before, since


@rule(Gather)
def gather(site: Site) -> Faults:
    if min(site.numbers(2), default=0) < 0:
        yield Fault(REFUSED, "it takes no negative axis")


@rule(GatherNd)
def gather_nd(site: Site) -> Faults:
    indices = site.values(1)
    if indices is not None and (indices < 0).any():
        yield Fault(REFUSED, "it takes no negative indices", before(Release.V2_7))
        yield Fault(
            WRONG, "negative indices do not wrap, and read outside the tensor", since(Release.V2_7)
        )
