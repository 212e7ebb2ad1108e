"""Rules for recurrent layers."""

from __future__ import annotations

from ohai.ops.recurrent import GRU, LSTM
from ohai.phone import facts
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import WHEEL, Release, before


@rule(GRU)
def gru(site: Site) -> Faults:
    if site.op.linear_before_reset:
        yield Fault(WRONG, "it ignores linear_before_reset", before(Release.V2_7))
    if any(site.values(position) is None for position in range(1, min(site.count, 4))):
        yield Fault(REFUSED, "its weights must be constants")


@rule(GRU, LSTM)
def partial_tiles(site: Site) -> Faults:
    x, r = site.shape(0), site.shape(2)
    if site.count < 5 or not (x and r and len(x) == len(r) == 3):
        return
    if facts.whole_units(site.op, r[2], x[1]) != r[2]:
        yield Fault(WRONG, f"on x86 it is wrong for a batch of {x[1]} with {r[2]} units", WHEEL)
    elif site.is_late and facts.whole_units(site.op, r[2], None) != r[2]:
        # A batch that is left open is often 1.
        is_likely = isinstance(site.op, LSTM) and site.subject.has_guessed_sizes
        message = f"on x86 it is wrong for some batch sizes with {r[2]} units"
        yield Fault(WRONG if is_likely else WARNING, message, WHEEL)
