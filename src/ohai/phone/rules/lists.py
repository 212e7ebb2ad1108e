"""Rules for the lists in which a loop collects its results."""

from __future__ import annotations

from ohai.ops.lists import TensorListSetItem, TensorListStack
from ohai.phone.findings import WARNING, Fault, Faults
from ohai.phone.registry import Site, rule

_ADVICE = "build the model again for others"


@rule(TensorListStack)
def first_length(site: Site) -> Faults:
    declared = site.node.outputs[0].type
    may_vary = site.subject.is_resized or not (declared and declared.is_known)
    if site.op.num_elements == -1 and may_vary:
        yield Fault(WARNING, f"it takes only the length of its first run; {_ADVICE}")


@rule(TensorListSetItem)
def first_item(site: Site) -> Faults:
    declared = site.node.inputs[-1].type
    if site.subject.is_resized or not (declared and declared.is_known):
        yield Fault(WARNING, f"it takes only items of its first run's sizes; {_ADVICE}")
