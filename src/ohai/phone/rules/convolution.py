"""Rules for convolutions."""

from __future__ import annotations

from ohai.ops.convolution import AdderFusion, Conv2DFusion, Conv2dTransposeFusion
from ohai.phone.facts import FUSED_ACTIVATIONS
from ohai.phone.registry import REFUSED, WARNING, Faults, Site, name_of, rule

CONVOLUTIONS = (AdderFusion, Conv2DFusion, Conv2dTransposeFusion)


@rule(*CONVOLUTIONS)
def convolution(site: Site) -> Faults:
    if site.op.activation_type not in FUSED_ACTIVATIONS:
        yield REFUSED, f"it takes no fused {name_of(site.op.activation_type)}, only RELU or RELU6"
    if not (site.op.stride and site.op.dilation):
        yield REFUSED, "its stride and dilation must both be stored"
    if site.count > 2 and site.values(2) is None:
        yield REFUSED, "its bias must be a constant"


@rule(AdderFusion)
def adder(site: Site) -> Faults:
    yield WARNING, "2.0.0 computes it wrongly on x86"


@rule(Conv2dTransposeFusion)
def transposed_groups(site: Site) -> Faults:
    weights, groups = site.shape(1), site.op.group
    if weights and groups > 1 and (weights[0], weights[-1]) != (groups, 1):
        yield REFUSED, f"it has {groups} groups, and only one or one for each channel is taken"
    elif weights and (weights[0], weights[-1]) == (groups, 1) and set(site.op.dilation) - {1}:
        yield WARNING, "with one channel in each group, 2.0.0 takes no dilation"
