"""Convolutions. The algebra takes them with the channels first, which moves nothing."""

from __future__ import annotations

import struct
from collections.abc import Sequence

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import maximum
from ohai.converter.algebra.convolution import convolve, deconvolve
from ohai.converter.algebra.movement import cut, gather, size
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.algebra.windows import Axis, same_padded
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.converter.tflite.schema import Padding
from ohai.errors import ModelError, ShapeError, UnsupportedError
from ohai.graph import Shape
from ohai.ops.layout import TO_NHWC
from ohai.support.text import dims

# MediaPipe's options are a C struct: the padding, in which 1 is SAME, and two strides.
_MEDIAPIPE_OPTIONS = struct.Struct("<3i")


def read_window(
    node: SourceNode, x: Tensor, kernel: Shape, dilations: Shape = (1, 1)
) -> list[Axis]:
    """Over the channels-last image `x`."""
    axes = _axes(x, kernel, (node["stride_h"], node["stride_w"]), dilations)
    if Padding(node["padding"]) == Padding.SAME:
        return same_padded(axes, x.shape[1:3], "SAME_UPPER")
    return axes


def _axes(x: Tensor, kernel: Shape, strides: Shape, dilations: Shape) -> list[Axis]:
    if x.rank != 4:
        raise ShapeError(f"its input {dims(symbols.declared(x.shape))} must have four axes")
    if min(*kernel, *strides, *dilations) < 1:
        raise ShapeError("its kernel, strides and dilations must be positive")
    return list(map(Axis, kernel, strides, dilations))


def _kernel(w: Tensor) -> Shape:
    if w.rank != 4 or not symbols.is_static(w.shape):
        raise UnsupportedError("the weights must have four axes of fixed sizes")
    return w.shape[1:3]


@rule("CONV_2D", "DEPTHWISE_CONV_2D")
def conv(node: SourceNode, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    axes = read_window(node, x, _kernel(w), (node["dilation_h"], node["dilation_w"]))
    if node.kind == "DEPTHWISE_CONV_2D":
        w = w.transpose((3, 1, 2, 0))
    if (channels := node.channels(x)) < 0:
        raise UnsupportedError("the number of channels must be fixed")
    if not channels or channels % w.shape[3]:
        raise ShapeError(f"its weights {dims(w.shape)} do not fit {channels} channels")
    # A phone's layer takes only a constant for a bias.
    own = bias if bias is not None and node.stored(2).data is not None else None
    y = convolve(x.viewed(TO_NHWC), w.viewed(TO_NHWC), own, axes, channels // w.shape[3])
    y = y.transpose(TO_NHWC)
    return node.activated(y if bias is None or bias is own else y + bias)


@rule("TRANSPOSE_CONV")
def transposed_conv(
    node: SourceNode, target: Tensor, w: Tensor, x: Tensor, bias: Tensor | None = None
) -> Tensor:
    axes = _axes(x, _kernel(w), (node["stride_h"], node["stride_w"]), (1, 1))
    plane = [gather(target, axis, 0) for axis in (1, 2)]
    is_same = Padding(node["padding"]) == Padding.SAME
    return node.activated(_spread(x, w, bias, axes, plane, is_same))


@rule("Convolution2DTransposeBias", is_custom=True)
def mediapipe_transposed_conv(node: SourceNode, x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    if len(node.custom_options) < _MEDIAPIPE_OPTIONS.size:
        raise ModelError("its options are cut short")
    padding, stride_w, stride_h = _MEDIAPIPE_OPTIONS.unpack_from(node.custom_options)
    axes, plane = _axes(x, _kernel(w), (stride_h, stride_w), (1, 1)), []
    for place, axis in enumerate(axes, 1):
        last = size(x, place) - 1
        cropped = maximum(axis.kernel - 1 - last % axis.stride, 0) if padding == 1 else 0
        plane.append(last * axis.stride + axis.kernel - cropped)
    return _spread(x, w, bias, axes, plane, padding == 1)


def _spread(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    axes: Sequence[Axis],
    plane: Sequence[Tensor],
    is_same: bool,
) -> Tensor:
    """The result has the sizes `plane`. It is cropped as a convolution of it would be padded."""
    windows, late_cuts = [], []
    for place, (axis, output) in enumerate(zip(axes, plane, strict=True), 1):
        padding = maximum(axis.kernel - 1 - (output - 1) % axis.stride, 0)
        before = padding / 2 if is_same else x.builder.integers(0)
        after = (size(x, place) - 1) * axis.stride + axis.kernel - before - output
        if before.number is None or after.number is None:
            windows.append(axis._replace(after=1 - axis.stride))
            late_cuts.append((place, before, before + output))
        else:
            windows.append(axis._replace(before=int(before.number), after=int(after.number)))
    y = deconvolve(x.viewed(TO_NHWC), w.transpose((3, 0, 1, 2)), bias, windows, 1)
    y = y.transpose(TO_NHWC)
    for place, start, end in late_cuts:
        y = cut(y, place, start, end)
    return y
