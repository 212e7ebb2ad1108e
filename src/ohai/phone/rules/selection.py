"""Rules for choices between elements."""

from __future__ import annotations

from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, Where
from ohai.phone.registry import WARNING, WRONG, Faults, Site, rule


@rule(ArgMaxFusion, ArgMinFusion)
def indices_and_values(site: Site) -> Faults:
    if site.op.out_max_value and len(site.node.outputs) == 2:
        yield WRONG, "with out_max_value, its first output holds values instead of indices"
    if (site.rank() or 0) > 4:
        yield WARNING, "2.0.0 takes at most 4 axes in it"


@rule(Where)
def where(site: Site) -> Faults:
    if len({site.shape(position) for position in range(site.count)} - {None, ()}) > 1:
        yield WARNING, "2.0.0 broadcasts only scalars in it"
