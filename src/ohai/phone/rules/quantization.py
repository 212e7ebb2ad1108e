"""Rules for the casts to and from a grid."""

from __future__ import annotations

from ohai.graph import dtypes
from ohai.ops.quantization import QuantDTypeCast
from ohai.phone.findings import REFUSED, Fault, Faults
from ohai.phone.registry import Site, rule


@rule(QuantDTypeCast)
def cast(site: Site) -> Faults:
    if dtypes.to_id(dtypes.INT16) in (site.op.src_t, site.op.dst_t):
        yield Fault(REFUSED, "it has no int16 kernel")
