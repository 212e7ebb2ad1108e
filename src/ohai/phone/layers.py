"""Rules for convolutions, pools, products, recurrent layers and resizing."""

from __future__ import annotations

import math

from ohai.graph import QuantType
from ohai.ops.attributes import NearestMode, ResizeMethod
from ohai.ops.pooling import pixel_counts
from ohai.phone.facts import FUSED_ACTIVATIONS
from ohai.phone.rules import REFUSED, WARNING, WRONG, Faults, Site, name_of, rule
from ohai.support.text import dims

_MOST_POOL_PADDING = 50
# The x86 kernel of a GRU is right if its state fills whole tiles of this many columns.
_GRU_TILE = 16
_CONVOLUTIONS = ("AdderFusion", "Conv2DFusion", "Conv2dTransposeFusion")
_POOLS = ("AvgPoolFusion", "MaxPoolFusion")
_PRODUCTS = ("FullConnection", "MatMulFusion")


@rule(*_CONVOLUTIONS)
def convolution(site: Site) -> Faults:
    if site.op.activation_type not in FUSED_ACTIVATIONS:
        yield REFUSED, f"it takes no fused {name_of(site.op.activation_type)}, only RELU or RELU6"
    if not (site.op.stride and site.op.dilation):
        yield REFUSED, "its stride and dilation must both be stored"


@rule(*_POOLS, *_PRODUCTS, "AddFusion", "L2NormalizeFusion", "MulFusion", "ScaleFusion")
def fused_activation(site: Site) -> Faults:
    if site.op.activation_type not in FUSED_ACTIVATIONS:
        yield WRONG, f"it applies no fused {name_of(site.op.activation_type)}, only RELU or RELU6"


@rule(*_CONVOLUTIONS, *_PRODUCTS)
def quantized_weights(site: Site) -> Faults:
    is_quantized = any(value.quantization for value in site.node.inputs)
    if site.node.quant_type == QuantType.WEIGHT and is_quantized:
        yield WARNING, "the x86 build of 2.0.0 cannot run it with quantised weights"


@rule("AdderFusion")
def adder(site: Site) -> Faults:
    yield WARNING, "2.0.0 computes it wrongly on x86"


@rule("Conv2dTransposeFusion")
def transposed_groups(site: Site) -> Faults:
    weights, groups = site.shape(1), site.op.group
    if weights and groups > 1 and (weights[0], weights[-1]) != (groups, 1):
        yield REFUSED, f"it has {groups} groups, and only one or one for each channel is taken"
    elif weights and (weights[0], weights[-1]) == (groups, 1) and set(site.op.dilation) - {1}:
        yield WARNING, "with one channel in each group, 2.0.0 takes no dilation"


@rule(*_POOLS)
def pool(site: Site) -> Faults:
    if max(site.op.pad, default=0) > _MOST_POOL_PADDING:
        yield REFUSED, f"its padding {dims(site.op.pad)} is over {_MOST_POOL_PADDING}"
    shape = site.shape()
    is_average = site.op.primitive == "AvgPoolFusion" and shape is not None and len(shape) == 4
    if is_average and shape and not pixel_counts(site.op.window(shape), shape[1:3]).all():
        yield REFUSED, "one of its windows lies wholly in the padding"


@rule("MatMulFusion")
def matrix_product(site: Site) -> Faults:
    if site.rank(1) == 1 and not site.op.transpose_b:
        yield REFUSED, "its right operand is a vector; reshape it to a column"
    right, bias = site.shape(1), site.shape(2)
    if right and len(right) > 1 and bias is not None:
        columns = right[-2 if site.op.transpose_b else -1]
        if math.prod(bias) != 1 and (math.prod(bias), bias[-1]) != (columns, columns):
            yield WRONG, f"its bias {dims(bias)} is not one value for each of {columns} columns"


@rule("FullConnection")
def dense_bias(site: Site) -> Faults:
    if site.op.has_bias != (site.count == 3):
        yield REFUSED, f"has_bias disagrees with its {site.count} inputs"


@rule("PReLUFusion")
def slope_per_channel(site: Site) -> Faults:
    is_dynamic = any(value.type and not value.type.is_known for value in site.survey.graph.inputs)
    if is_dynamic and math.prod(site.shape(1) or ()) > 1:
        yield WARNING, "2.0.0 takes a slope for each channel only if the input shapes are fixed"


@rule("Affine")
def affine(site: Site) -> Faults:
    yield WARNING, "after the first run it computes one row, as if the input had slid by a frame"


@rule("GRU")
def gru(site: Site) -> Faults:
    if site.op.linear_before_reset:
        yield WRONG, "only OpenHarmony's newest runtime reads linear_before_reset; others ignore it"
    state = site.shape(4)
    if state and len(state) == 3 and state[1] > 1 and state[2] % _GRU_TILE:
        yield WARNING, f"x86 builds are wrong for a batch of {state[1]} with {state[2]} units"


@rule("Resize")
def resize(site: Site) -> Faults:
    op = site.op
    if op.preserve_aspect_ratio:
        yield REFUSED, "preserve_aspect_ratio is not taken"
    if op.method == ResizeMethod.CUBIC and op.exclude_outside:
        yield WARNING, "exclude_outside is ignored, there and in ohai"
    if op.method == ResizeMethod.NEAREST and op.nearest_mode == NearestMode.CEIL:
        yield WARNING, "nearest_mode CEIL is ignored, there and in ohai"


@rule("CropAndResize")
def crop_and_resize(site: Site) -> Faults:
    if site.op.method != ResizeMethod.LINEAR:
        yield WRONG, f"it is always bilinear, not {name_of(site.op.method)}"


@rule("NonMaxSuppression")
def suppression(site: Site) -> Faults:
    if math.prod((site.shape(1) or ())[:-1]) > 1:
        yield WARNING, "2.0.0 gives only the boxes of the first class of the first image"


@rule("PriorBox")
def prior_box(site: Site) -> Faults:
    if site.op.clip:
        yield WARNING, "clip is ignored, there and in ohai"
