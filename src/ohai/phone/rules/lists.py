"""Rules for the lists in which a loop collects its results."""

from __future__ import annotations

from ohai.ops.lists import TensorListStack
from ohai.phone.findings import WARNING, Fault, Faults
from ohai.phone.registry import Site, rule


@rule(TensorListStack)
def first_length(site: Site) -> Faults:
    declared = site.node.outputs[0].type
    may_vary = site.subject.is_resized or not (declared and declared.is_known)
    if site.op.num_elements == -1 and may_vary:
        advice = "build the model again when they change"
        yield Fault(WARNING, f"it takes only the length and sizes of its first run; {advice}")
