"""Rules for activation functions."""

from __future__ import annotations

import math

from ohai.ops.activation import Activation, Clip, PReLUFusion
from ohai.phone.registry import REFUSED, WARNING, Faults, Site, name_of, rule

_ACTIVATIONS = (
    "ELU GELU HARD_TANH HSIGMOID HSWISH LEAKY_RELU RELU RELU6 SIGMOID SOFTPLUS SWISH TANH"
)


@rule(Activation)
def activation(site: Site) -> Faults:
    if name_of(site.op.activation_type) not in _ACTIVATIONS.split():
        yield REFUSED, f"it has no kernel for {name_of(site.op.activation_type)}"


@rule(Clip)
def clip(site: Site) -> Faults:
    stored = [site.op.min, site.op.max]
    given = [site.numbers(k)[:1] if k < site.count else [stored[k - 1]] for k in (1, 2)]
    if all(given) and given[0] >= given[1]:
        yield REFUSED, f"its minimum {given[0][0]:g} is not below its maximum {given[1][0]:g}"
    elif given != [[bound] for bound in stored]:
        yield WARNING, "2.0.0 takes its bounds from its attributes, and ignores these inputs"


@rule(PReLUFusion)
def slope_per_channel(site: Site) -> Faults:
    is_dynamic = any(value.type and not value.type.is_known for value in site.survey.graph.inputs)
    if is_dynamic and math.prod(site.shape(1) or ()) > 1:
        yield WARNING, "2.0.0 takes a slope for each channel only if the input shapes are fixed"
