"""Rules for recurrent layers."""

from __future__ import annotations

from ohai.ops.recurrent import GRU
from ohai.phone.registry import WARNING, WRONG, Faults, Site, rule

# The x86 kernel of a GRU is right if its state fills whole tiles of this many columns.
_GRU_TILE = 16


@rule(GRU)
def gru(site: Site) -> Faults:
    if site.op.linear_before_reset:
        yield WRONG, "only OpenHarmony's newest runtime reads linear_before_reset; others ignore it"
    state = site.shape(4)
    if state and len(state) == 3 and state[1] > 1 and state[2] % _GRU_TILE:
        yield WARNING, f"x86 builds are wrong for a batch of {state[1]} with {state[2]} units"
