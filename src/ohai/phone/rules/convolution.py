"""Rules for convolutions."""

from __future__ import annotations

from ohai.graph import Format
from ohai.ops.convolution import AdderFusion, Conv2DFusion, Conv2dTransposeFusion, Convolution
from ohai.phone import facts
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, name_of, rule
from ohai.phone.releases import WHEEL, Release, before
from ohai.support.text import dims


@rule(Convolution)
def convolution(site: Site) -> Faults:
    if site.op.activation_type not in facts.FUSED_ACTIVATIONS:
        yield Fault(
            REFUSED, f"it takes no fused {name_of(site.op.activation_type)}, only RELU or RELU6"
        )
    if not (site.op.stride and site.op.dilation):
        yield Fault(REFUSED, "its stride and dilation must both be stored")
    if site.count > 2 and site.values(2) is None:
        yield Fault(REFUSED, "its bias must be a constant")


@rule(Conv2DFusion, Conv2dTransposeFusion)
def computed_filter(site: Site) -> Faults:
    w = site.node.inputs[1] if site.count > 1 else None
    if w is None or w.data is not None:
        return
    is_forward, shape = isinstance(site.op, Conv2DFusion), site.shape(1) or ()
    if is_forward and Format.NCHW in site.labels[w]:
        yield Fault(REFUSED, "the runtime labels its weights NCHW, and it takes only NHWC")
    elif is_forward and site.op.group > 1 and not facts.is_depthwise(site.op, shape):
        yield Fault(REFUSED, "with groups, its weights must be a constant")
    elif w in site.subject.data_dependent:
        yield Fault(WARNING, "it keeps the weights of its first run")


@rule(AdderFusion)
def adder(site: Site) -> Faults:
    yield Fault(WRONG, "its results do not follow its formula", WHEEL)


@rule(Conv2dTransposeFusion)
def transposed_groups(site: Site) -> Faults:
    weights, groups = site.shape(1), site.op.group
    if weights and groups > 1 and (weights[0], weights[-1]) != (groups, 1):
        yield Fault(
            REFUSED, f"it has {groups} groups, and only one or one for each channel is taken"
        )
    elif weights and (weights[0], weights[-1]) == (groups, 1) and set(site.op.dilation) - {1}:
        yield Fault(REFUSED, "with one channel in each group, it takes no dilation")


@rule(Conv2DFusion)
def narrow_image(site: Site) -> Faults:
    op, x, w = site.op, site.shape(0), site.shape(1)
    if not (w and facts.is_depthwise(op, w)) or site.node.inputs[0].quantization:
        return
    releases = before(Release.V2_1)
    if x and facts.has_tap_beside_image(op.window(x, w), x[2]):
        yield Fault(
            site.refusal, f"it crashes, as its filter reaches past all of {dims(x)}", releases
        )
    elif site.is_late and facts.may_have_tap_beside_image(op, w):
        yield Fault(WARNING, "it crashes on an input that is narrower than its padding", releases)


@rule(Conv2DFusion)
def resized_groups(site: Site) -> Faults:
    w = site.shape(1)
    if not w or site.op.group < 2 or facts.is_depthwise(site.op, w):
        return
    built = site.subject.built.type_of(site.node.inputs[0])
    if site.subject.has_branches if site.is_late else built and built.shape != site.shape():
        yield Fault(REFUSED, "with groups, it keeps the sizes that it was built for", WHEEL)


@rule(Conv2DFusion)
def long_rows(site: Site) -> Faults:
    w, y = site.shape(1), site.result_shape
    if w and y and facts.pads_output_rows(site.op, w) and facts.overflows_padded_rows(y):
        message = f"with AVX-512 it asks for memory by the square of its {y[2]} columns"
        yield Fault(WARNING, message, WHEEL, was_run=False)


@rule(Conv2dTransposeFusion)
def cropped_past_image(site: Site) -> Faults:
    op, x, w = site.op, site.shape(0), site.shape(1)
    if not (x and w and (w[0], w[-1]) == (op.group, 1)):
        return
    window = op.window(x, w)
    if any(window.before[axis] > x[1 + axis] * window.stride[axis] for axis in (0, 1)):
        message = f"it reads outside {dims(x)}, which is smaller than its padding"
        yield Fault(WARNING if site.refusal == WARNING else WRONG, message, WHEEL)
