"""Rules for activation functions."""

from __future__ import annotations

import math

from ohai.ops.activation import Activation, Clip, PReLUFusion
from ohai.phone.findings import REFUSED, WRONG, Fault, Faults
from ohai.phone.registry import Site, name_of, rule
from ohai.phone.releases import WHEEL, Release, before

_ACTIVATIONS = (
    "ELU GELU HARD_TANH HSIGMOID HSWISH LEAKY_RELU RELU RELU6 SIGMOID SOFTPLUS SWISH TANH"
)


@rule(Activation)
def activation(site: Site) -> Faults:
    if name_of(site.op.activation_type) not in _ACTIVATIONS.split():
        yield Fault(REFUSED, f"it has no kernel for {name_of(site.op.activation_type)}")


@rule(Clip)
def clip(site: Site) -> Faults:
    stored = [site.op.min, site.op.max]
    given = [site.numbers(k)[:1] if k < site.count else [stored[k - 1]] for k in (1, 2)]
    if all(given) and given[0] >= given[1]:
        yield Fault(
            REFUSED, f"its minimum {given[0][0]:g} is not below its maximum {given[1][0]:g}"
        )
    elif given != [[bound] for bound in stored]:
        yield Fault(
            WRONG, "it takes its bounds from its attributes, and ignores these inputs", WHEEL
        )
    if site.count < 3:
        yield Fault(
            REFUSED, "it ignores its attributes; give both bounds as inputs", (Release.V2_1_EARLY,)
        )


@rule(PReLUFusion)
def slope_per_channel(site: Site) -> Faults:
    if math.prod(site.shape(1) or ()) > 1 and site.node.inputs[0] in site.subject.timing.late:
        releases = before(Release.V2_1) if site.is_late else (Release.V2_1_EARLY,)
        yield Fault(
            REFUSED, "a slope for each channel needs a shape that is known at the build", releases
        )
