"""Rules for scatters."""

from __future__ import annotations

from ohai.ops.scatter import ScatterNd
from ohai.phone.findings import WRONG, Fault, Faults
from ohai.phone.registry import Site, rule


@rule(ScatterNd)
def scatter_nd(site: Site) -> Faults:
    yield Fault(WRONG, "it does not clear the elements that it is given no update for")
