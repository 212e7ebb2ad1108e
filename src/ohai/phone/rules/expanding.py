"""Rules for padding and repetition."""

from __future__ import annotations

from ohai.ops.expanding import TileFusion
from ohai.phone.findings import REFUSED, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import WHEEL
from ohai.support.text import dims


@rule(TileFusion)
def tile(site: Site) -> Faults:
    rank = site.rank()
    if rank is not None and 0 < len(site.op.dims) < rank:
        yield Fault(REFUSED, f"it crashes unless dims {dims(site.op.dims)} lists every axis", WHEEL)
