"""Rules for padding and repetition."""

from __future__ import annotations

from ohai.ops.expanding import TileFusion
from ohai.phone.registry import WARNING, Faults, Site, rule
from ohai.support.text import dims


@rule(TileFusion)
def tile(site: Site) -> Faults:
    rank = site.rank()
    if rank is not None and 0 < len(site.op.dims) < rank:
        yield WARNING, f"2.0.0 crashes unless dims {dims(site.op.dims)} lists every axis"
