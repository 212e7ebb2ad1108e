"""Rules for scatters."""

from __future__ import annotations

from ohai.ops.scatter import ScatterNd
from ohai.phone.registry import WARNING, Faults, Site, rule


@rule(ScatterNd)
def scatter_nd(site: Site) -> Faults:
    yield WARNING, "2.0.0 does not clear the elements that it is given no update for"
