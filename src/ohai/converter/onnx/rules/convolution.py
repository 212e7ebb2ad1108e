"""Convolutions."""

from __future__ import annotations

from ohai.converter.algebra import symbols
from ohai.converter.algebra.convolution import convolve, deconvolve
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.algebra.windows import Axis
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.converter.onnx.rules.shared.windows import auto_pad, read_axes, read_window
from ohai.errors import ShapeError, UnsupportedError
from ohai.graph import Shape


def _kernel(node: SourceNode, w: Tensor) -> Shape:
    if not symbols.is_static(w.shape):
        raise UnsupportedError("the weights' shape must be fixed")
    kernel: Shape = node.choice("kernel_shape", w.shape[2:])
    return kernel


@rule("Conv")
def conv(node: SourceNode, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    group = node["group"]
    if x.shape[1] >= 0 and x.shape[1] != w.shape[1] * group:
        raise ShapeError(
            f"the input has {x.shape[1]} channels, and {w.shape[1] * group} are needed"
        )
    return convolve(x, w, bias, read_window(node, x, _kernel(node, w)), group)


@rule("ConvTranspose")
def conv_transpose(node: SourceNode, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return deconvolve(x, w, bias, _cropping(node, x, _kernel(node, w)), node["group"])


def _cropping(node: SourceNode, x: Tensor, kernel: Shape) -> list[Axis]:
    """What is cut from each end of the full result. A negative `after` extends it."""
    mode, count = auto_pad(node), len(kernel)
    extras = node.get("output_padding") or (0,) * count
    outputs = (node.get("output_shape") or (None,) * count)[-count:]
    axes = []
    for axis, length, extra, output in zip(
        read_axes(node, x, kernel), x.shape[2:], extras, outputs, strict=True
    ):
        if output is not None:
            if length < 0:
                raise UnsupportedError("output_shape needs fixed input shapes")
            whole = (length - 1) * axis.stride + axis.extent + extra
            axis = axis.padded_by(whole - output, mode == "SAME_UPPER")
        elif mode.startswith("SAME"):
            axis = axis.padded_by(axis.extent + extra - axis.stride, mode == "SAME_UPPER")
        axes.append(axis._replace(after=axis.after - extra))
    return axes
