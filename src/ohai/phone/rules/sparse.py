"""Rules for sparse tensors."""

from __future__ import annotations

from ohai.graph import dtypes
from ohai.ops.sparse import SparseToDense
from ohai.phone.findings import REFUSED, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule


@rule(SparseToDense)
def sparse_to_dense(site: Site) -> Faults:
    shape = site.shape(1)
    if shape and shape[0] > 4:
        yield Fault(REFUSED, f"its result may have 4 axes, not {shape[0]}")
    elif site.dtype(2) == dtypes.FLOAT32:
        yield Fault(WRONG, "its float result is labelled int32")
