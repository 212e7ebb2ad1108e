"""Rules for faults that operators of several families have."""

from __future__ import annotations

from ohai.graph import QuantType
from ohai.ops.arithmetic import AddFusion, MulFusion, ScaleFusion
from ohai.ops.generation import OneHot
from ohai.ops.normalization import L2NormalizeFusion
from ohai.ops.reduction import CumSum, ReduceFusion
from ohai.ops.reshaping import ExpandDims, Squeeze
from ohai.ops.selection import TopKFusion
from ohai.phone.facts import FUSED_ACTIVATIONS
from ohai.phone.registry import WARNING, WRONG, Faults, Site, name_of, rule
from ohai.phone.rules.convolution import CONVOLUTIONS
from ohai.phone.rules.matmul import PRODUCTS
from ohai.phone.rules.pooling import POOLS


@rule(CumSum, ExpandDims, OneHot, ReduceFusion, Squeeze, TopKFusion)
def parameter_at_run_time(site: Site) -> Faults:
    if site.count > 1 and site.values(1) is None:
        yield WARNING, "2.0.0 needs its second input when the model is built"


@rule(*POOLS, *PRODUCTS, AddFusion, L2NormalizeFusion, MulFusion, ScaleFusion)
def fused_activation(site: Site) -> Faults:
    if site.op.activation_type not in FUSED_ACTIVATIONS:
        yield WRONG, f"it applies no fused {name_of(site.op.activation_type)}, only RELU or RELU6"


@rule(*CONVOLUTIONS, *PRODUCTS)
def quantized_weights(site: Site) -> Faults:
    is_quantized = any(value.quantization for value in site.node.inputs)
    if site.node.quant_type == QuantType.WEIGHT and is_quantized:
        yield WARNING, "the x86 build of 2.0.0 cannot run it with quantised weights"
