"""Convolutions, which ONNX does in NCHW."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source, Untranslatable
from ohai.format.onnx.registry import FLOATS, rule
from ohai.format.onnx.rules.activation import fused
from ohai.graph import Shape
from ohai.ops import windows
from ohai.ops.attributes import PadMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion, Convolution
from ohai.ops.layout import TO_NCHW, TO_NHWC
from ohai.ops.windows import Window

Attributes = dict[str, object]
_LARGE_PLANE = 1 << 12


@rule(Conv2DFusion, types=FLOATS)
def convolution(
    b: OnnxBuilder,
    op: Convolution,
    results: Results,
    x: OnnxTensor,
    w: OnnxTensor,
    *bias: OnnxTensor,
) -> Source:
    window = op.window(x.stand_in.shape, w.shape)
    padding = (
        same_padding(x, window) if op.pad_mode == PadMode.SAME else stated_padding(op.pad_list)
    )
    return _convolve(b, "Conv", op, window, padding, x, w, *bias)


@rule(Conv2dTransposeFusion, types=FLOATS)
def transposed_convolution(
    b: OnnxBuilder,
    op: Convolution,
    results: Results,
    x: OnnxTensor,
    w: OnnxTensor,
    *bias: OnnxTensor,
) -> Source:
    # The crops are the same for every plane that leaves something, so any large one will do.
    plane = tuple(_LARGE_PLANE if size < 0 else size for size in x.dims)
    window = op.window(plane, w.shape)
    full = window._replace(output=(plane[1], plane[2]))
    after = [full.reach(axis) - window.before[axis] - window.output[axis] for axis in (0, 1)]
    if any(-crop >= stride for crop, stride in zip(after, window.stride, strict=True)):
        raise Untranslatable("ONNX's output padding must be less than the stride")
    padding: Attributes = {
        "pads": [*window.before, *(max(crop, 0) for crop in after)],
        "output_padding": [max(-crop, 0) for crop in after],
    }
    return _convolve(b, "ConvTranspose", op, window, padding, x, w, *bias)


def _convolve(
    b: OnnxBuilder,
    kind: str,
    op: Convolution,
    window: Window,
    padding: Attributes,
    x: OnnxTensor,
    w: OnnxTensor,
    bias: OnnxTensor | None = None,
) -> Source:
    y = b.op(
        kind,
        b.transpose(x, TO_NCHW),
        b.transpose(w, TO_NCHW),
        bias and b.reshape(bias, (-1,)),
        kernel_shape=window.kernel,
        strides=window.stride,
        dilations=window.dilation,
        group=op.groups((*x.dims[:3], x.size(3)), w.shape),
        **padding,
    )
    return b.transpose(fused(b, y, x, op.activation_type), TO_NHWC)


def same_padding(x: OnnxTensor, window: Window) -> Attributes:
    if -1 not in x.dims[1:3] or window.stride == (1, 1):
        return {"pads": [*window.before, *window.after(x.stand_in.shape[1:3])]}
    if window.dilation != (1, 1) or any(map(int.__lt__, window.kernel, window.stride)):
        raise Untranslatable("it needs a fixed height and width")
    return {"auto_pad": "SAME_UPPER"}


def stated_padding(padding: Shape) -> Attributes:
    (top, bottom), (left, right) = windows.paddings(padding)
    return {"pads": [top, left, bottom, right]}
