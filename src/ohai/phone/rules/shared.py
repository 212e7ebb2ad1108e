"""Rules for faults that operators of several families have."""

from __future__ import annotations

import math

from ohai.graph import Format, QuantType
from ohai.ops.activation import PReLUFusion
from ohai.ops.arithmetic import AddFusion, MulFusion, ScaleFusion
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.expanding import TileFusion
from ohai.ops.generation import OneHot
from ohai.ops.indexing import GatherNd
from ohai.ops.normalization import InstanceNorm, L2NormalizeFusion
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.ops.reshaping import ExpandDims, Squeeze
from ohai.ops.slicing import ReverseV2
from ohai.phone.facts import FUSED_ACTIVATIONS
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.labels import NEED_NHWC
from ohai.phone.registry import Site, name_of, rule
from ohai.phone.releases import WHEEL
from ohai.phone.rules.matmul import PRODUCTS
from ohai.phone.rules.pooling import POOLS


@rule(CumSum, ExpandDims, OneHot, Squeeze)
def parameter_at_run_time(site: Site) -> Faults:
    is_early = site.subject.wheel_timing.late.isdisjoint(site.node.inputs[:1])
    if site.count > 1 and site.values(1) is None and is_early:
        yield Fault(REFUSED, "it needs its second input when the model is built")


@rule(*POOLS, *PRODUCTS, AddFusion, L2NormalizeFusion, MulFusion, ScaleFusion)
def fused_activation(site: Site) -> Faults:
    if site.op.activation_type not in FUSED_ACTIVATIONS:
        yield Fault(
            WRONG, f"it applies no fused {name_of(site.op.activation_type)}, only RELU or RELU6"
        )


@rule(Conv2DFusion, Conv2dTransposeFusion, *PRODUCTS)
def quantized_weights(site: Site) -> Faults:
    is_quantized = any(value.quantization for value in site.node.inputs)
    if site.node.quant_type == QuantType.WEIGHT and is_quantized and _shares_packing(site):
        yield Fault(REFUSED, "this build cannot pack weights that were quantised", WHEEL)


def _shares_packing(site: Site) -> bool:
    """Grouped and pointwise convolutions pack for themselves, as do most transposed ones."""
    op = site.op
    if isinstance(op, Conv2dTransposeFusion):
        return (site.shape(1) or ())[::3] == (1, 1)
    if not isinstance(op, Conv2DFusion):
        return True
    is_pointwise = {*(site.shape(1) or ())[1:3], *op.stride} == {1} and not any(op.pad_list)
    return op.group == 1 and not is_pointwise


@rule(*NEED_NHWC)
def needed_label(site: Site) -> Faults:
    if Format.NCHW in site.labels[site.node.inputs[0]]:
        yield Fault(REFUSED, "the runtime labels its input NCHW, and it takes only NHWC")


@rule(InstanceNorm, PReLUFusion)
def changing_label(site: Site) -> Faults:
    has_channels = site.rank() == 4 and math.prod(site.shape(1) or ()) > 1
    if has_channels and set(site.labels[site.node.inputs[0]]) == {Format.NCHW, Format.NHWC}:
        yield Fault(REFUSED, "in a run its input's label changes, and so does its channel axis")


@rule(GatherNd, OneHot, ReduceFusion, ReverseV2, TileFusion)
def empty_input(site: Site) -> Faults:
    position = int(isinstance(site.op, GatherNd))
    is_skipped = isinstance(site.op, ReduceFusion) and 0 in (site.result_shape or ())
    if 0 in (site.shape(position) or ()) and not is_skipped:
        yield Fault(site.refusal, "it takes no empty input")
    is_selected = not site.subject.possibly_empty.isdisjoint(site.node.inputs[position:][:1])
    if is_selected and (not isinstance(site.op, ReduceFusion) or 0 in (site.numbers(1) or [0])):
        yield Fault(WARNING, "it fails when nothing is selected, and its input is empty")
