"""Rules for choices between elements."""

from __future__ import annotations

from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, Where
from ohai.phone.findings import REFUSED, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import WHEEL, Release, before


@rule(ArgMaxFusion, ArgMinFusion)
def indices_and_values(site: Site) -> Faults:
    if site.op.out_max_value and len(site.node.outputs) == 2:
        yield Fault(WRONG, "with out_max_value, its first output holds values instead of indices")
    if (site.rank() or 0) - (site.op.top_k == 1 and not site.op.keep_dims) > 4:
        yield Fault(REFUSED, "its result may have at most 4 axes", WHEEL)


@rule(Where)
def where(site: Site) -> Faults:
    if site.count != 3:
        return
    if (dtype := site.dtype(1)) is not None and dtype.itemsize not in (2, 4):
        yield Fault(WRONG, f"it takes its {dtype} data for float32")
    shapes = {site.shape(position) for position in range(3)} - {None, ()}
    if len(shapes) > 1 and (len(shapes - {(1,)}) > 1 or max(len(s or ()) for s in shapes) > 1):
        yield Fault(REFUSED, "it broadcasts only scalars", before(Release.V2_1))
