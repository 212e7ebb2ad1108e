"""Rules for dropout, whose only kernel is the one for training."""

from __future__ import annotations

from ohai.ops.dropout import Dropout
from ohai.phone.findings import REFUSED, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import PHONES


@rule(Dropout)
def mask(site: Site) -> Faults:
    if len(site.node.outputs) < 2:
        yield Fault(REFUSED, "it needs a second output, for its mask", PHONES)
    elif site.graph.returns(site.node.outputs[1]) or not all(
        user.op.primitive == "DropoutGrad" for user in site.graph.users(site.node.outputs[1])
    ):
        yield Fault(WRONG, "outside training it leaves its mask unset", PHONES)
