"""Gradients of convolutions and pools. Each takes its geometry from the forward operator."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Format, Operand, Operator, Shape, TensorType
from ohai.ops import windows
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion, convolve_transposed
from ohai.ops.pooling import MaxPoolFusion, max_pool, pixel_counts
from ohai.ops.registry import operator
from ohai.ops.shapes import require_rank, require_same_dtype, require_shape
from ohai.ops.windows import Window
from ohai.support.text import dims


def filter_gradient(dy: Array, x: Array, window: Window, groups: int) -> Array:
    """The gradient of the weights [O,kH,kW,I/groups] of `convolve`."""
    filters, width = dy.shape[3], x.shape[3] // groups
    dw = np.zeros((filters, *window.kernel, width), dy.dtype)
    for row, column, outputs, inputs in window.taps(x.shape[1:3]):
        pixels = math.prod(dy[outputs].shape[:3])
        left = dy[outputs].reshape(pixels, groups, filters // groups)
        right = x[inputs].reshape(pixels, groups, width)
        if width == 1:
            tap = (left * right).sum(0, np.float64)
        else:
            tap = left.transpose(1, 2, 0) @ right.swapaxes(0, 1)
        dw[:, row, column] = tap.reshape(filters, width)
    return dw


def _channels_last(shape: Operand) -> Shape:
    """The shape operands are NCHW, although the tensors that they describe are NHWC."""
    sizes = shape.ints()
    if len(sizes) != 4 or min(sizes) < 0:
        raise ShapeError(f"the shape operand must hold four sizes, not {dims(sizes)}")
    count, channels, height, width = sizes
    return count, height, width, channels


class _ConvolutionGradient(Operator):
    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    format: Format = Format.NCHW
    kernel_size: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()  # This and `dilation` may have two leading entries of 1.
    dilation: tuple[int, ...] = ()
    pad_mode: PadMode = PadMode.PAD
    pad_list: tuple[int, ...] = ()
    group: int = 0
    in_channel: int = 0
    out_channel: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def forward(self) -> Conv2DFusion:
        """The convolution whose gradient this is: its `window` and `groups` apply."""
        return Conv2DFusion(
            kernel_size=self.kernel_size,
            stride=self.stride[-2:],
            dilation=self.dilation[-2:],
            pad_mode=self.pad_mode,
            pad_list=self.pad_list,
            group=self.group,
        )

    def _check(self, dy: Operand, x_shape: Shape, w_shape: Shape) -> None:
        y = self.forward().infer(Operand(dy.dtype, x_shape), Operand(dy.dtype, w_shape))
        require_shape(dy, y.shape, "dy")


@operator
class Conv2DBackpropInputFusion(_ConvolutionGradient):
    pad: tuple[int, ...] = ()  # Ignored in favour of `pad_list`.
    mode: int = 0

    def infer(self, dy: Operand, w: Operand, x_shape: Operand) -> TensorType:
        require_same_dtype(dy, w)
        self._check(dy, _channels_last(x_shape), w.shape)
        return dy.with_shape(_channels_last(x_shape))

    def reference(self, dy: Array, w: Array, x_shape: Array) -> Array:
        shape, forward = _channels_last(Operand.of(x_shape)), self.forward()
        window = forward.window(shape, w.shape)._replace(output=(shape[1], shape[2]))
        return convolve_transposed(dy, w, window, forward.groups(shape, w.shape))


@operator
class Conv2DBackpropFilterFusion(_ConvolutionGradient):
    mode: int = 0

    def infer(self, dy: Operand, x: Operand, w_shape: Operand) -> TensorType:
        require_same_dtype(dy, x)
        self._check(dy, x.shape, _channels_last(w_shape))
        return dy.with_shape(_channels_last(w_shape))

    def reference(self, dy: Array, x: Array, w_shape: Array) -> Array:
        shapes, forward = (x.shape, _channels_last(Operand.of(w_shape))), self.forward()
        return filter_gradient(dy, x, forward.window(*shapes), forward.groups(*shapes))


@operator
class DeConv2DGradFilter(_ConvolutionGradient):
    """The gradient of a transposed convolution's weights, in old files."""

    def infer(self, dy: Operand, x: Operand) -> TensorType:
        require_rank(dy, 4, "dy")
        require_rank(x, 4, "the input")
        require_same_dtype(dy, x)
        w = Operand(dy.dtype, self._weight_shape(dy.shape, x.shape))
        require_shape(dy, self._transposed().infer(x, w).shape, "dy")
        return w

    def reference(self, dy: Array, x: Array) -> Array:
        window = self._transposed().window(x.shape, self._weight_shape(dy.shape, x.shape))
        window = window._replace(output=(x.shape[1], x.shape[2]))
        return filter_gradient(x, dy, window, self.group or 1)

    def _transposed(self) -> Conv2dTransposeFusion:
        return Conv2dTransposeFusion(**self.forward().attributes)

    def _weight_shape(self, dy_shape: Shape, x_shape: Shape) -> Shape:
        if self.group < 0:
            raise BadAttribute(f"group must not be negative, and is {self.group}")
        kernel = windows.pair(self.kernel_size, "kernel_size")
        return x_shape[3], *kernel, dy_shape[3] // (self.group or 1)


class _PoolGradient(Operator):
    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    kernel_size: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    pad_mode: PadMode = PadMode.PAD  # There is no list of paddings, so this means VALID.
    format: Format = Format.NCHW

    def window(self, x_shape: Shape) -> Window:
        kernel, strides = self.kernel_size[-2:], self.strides[-2:]
        forward = MaxPoolFusion(kernel_size=kernel, strides=strides, pad_mode=self.pad_mode)
        return forward.window(x_shape)

    def infer(self, x: Operand, y: Operand, dy: Operand) -> TensorType:
        require_rank(x, 4, "the input")
        require_same_dtype(x, dy)
        require_shape(dy, (x.shape[0], *self.window(x.shape).output, x.shape[3]), "dy")
        return x


@operator
class MaxPoolGrad(_PoolGradient):
    """Each dy goes to the first maximum of its window, scanning by rows. `y` is not read."""

    def reference(self, x: Array, y: Array, dy: Array) -> Array:
        window = self.window(x.shape)
        maxima = max_pool(x, window)
        dx, unclaimed = np.zeros_like(x), np.ones(dy.shape, bool)
        for _, _, outputs, inputs in window.taps(x.shape[1:3]):
            wins = unclaimed[outputs] & (x[inputs] == maxima[outputs])
            unclaimed[outputs] ^= wins
            dx[inputs] += np.where(wins, dy[outputs], 0)
        return dx


@operator
class AvgPoolGrad(_PoolGradient):
    """Each dy is shared among the real pixels of its window. Neither `x` nor `y` is read."""

    def reference(self, x: Array, y: Array, dy: Array) -> Array:
        window, plane = self.window(x.shape), x.shape[1:3]
        share = dy / np.maximum(pixel_counts(window, plane), 1).astype(dy.dtype)
        dx = np.zeros_like(x)
        for _, _, outputs, inputs in window.taps(plane):
            dx[inputs] += share[outputs]
        return dx
