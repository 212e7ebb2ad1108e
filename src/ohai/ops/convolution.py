"""Two-dimensional convolutions of NHWC tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Format, Operand, Operator, Shape, TensorType
from ohai.ops import windows
from ohai.ops.activation import activate, check_fused
from ohai.ops.attributes import ActivationType, PadMode
from ohai.ops.registry import operator
from ohai.ops.shapes import require_rank, require_same_dtype, require_size
from ohai.ops.windows import Pair, Window
from ohai.sizes import larger
from ohai.support.text import dims

if TYPE_CHECKING:
    from typing_extensions import Self


def convolve(x: Array, w: Array, window: Window, groups: int) -> Array:
    """`x` [N,H,W,I] by `w` [O,kH,kW,I/groups]."""
    y = np.zeros((len(x), *window.output, len(w)), x.dtype)
    for row, column, outputs, inputs in window.taps(x.shape[1:3]):
        y[outputs] += _mix_channels(x[inputs], _by_group(w[:, row, column], groups).swapaxes(1, 2))
    return y


def convolve_transposed(x: Array, w: Array, window: Window, groups: int) -> Array:
    """`x` [N,H,W,I] by `w` [I,kH,kW,O/groups]: the adjoint of `convolve` with the same weights."""
    y = np.zeros((len(x), *window.output, w.shape[3] * groups), x.dtype)
    forward = window._replace(output=(x.shape[1], x.shape[2]))
    for row, column, inputs, outputs in forward.taps(window.output):
        y[outputs] += _mix_channels(x[inputs], _by_group(w[:, row, column], groups))
    return y


def _by_group(tap: Array, groups: int) -> Array:
    """Dense, because numpy leaves BLAS for a slow loop on a strided matrix."""
    return np.ascontiguousarray(tap).reshape(groups, len(tap) // groups, tap.shape[1])


def _mix_channels(x: Array, matrices: Array) -> Array:
    """Each group of the channels of `x`, times its own of `matrices` [groups,in,out]."""
    groups, width_in, width_out = matrices.shape
    pixels = x.shape[:3]
    if width_in == 1:
        mixed = x[..., None] * matrices[:, 0]
    else:
        rows = x.reshape(math.prod(pixels), groups, width_in).swapaxes(0, 1)
        mixed = (rows @ matrices).swapaxes(0, 1)
    return np.reshape(mixed, (*pixels, groups * width_out))


class Convolution(Operator):
    """What the convolutions share. The weights, not the attributes, give the channel counts."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)
    is_channels_last: ClassVar[bool] = True

    format: Format = Format.NCHW  # Ignored: the data is always NHWC.
    kernel_size: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    dilation: tuple[int, ...] = ()
    pad_mode: PadMode = PadMode.PAD
    pad_list: tuple[int, ...] = ()
    group: int = 0
    in_channel: int = 0
    out_channel: int = 0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def window(self, x_shape: Shape, w_shape: Shape) -> Window:
        plane = x_shape[1:3]
        kernel, stride, dilation = self._steps(w_shape)
        if windows.checked_pad_mode(self.pad_mode) == PadMode.SAME:
            return windows.checked_window(windows.same_window(plane, kernel, stride, dilation))
        pads = windows.paddings(self.pad_list)
        output = []
        for axis in (0, 1):
            slack = plane[axis] + sum(pads[axis]) - windows.span(kernel[axis], dilation[axis])
            if slack < 0 and plane[axis]:
                raise ShapeError(
                    f"a {dims(kernel)} kernel with dilation {dims(dilation)} does not fit in "
                    f"{dims(x_shape)} with padding {dims(pads[0] + pads[1])}"
                )
            output.append(larger(0, slack // stride[axis] + 1))
        before = pads[0][0], pads[1][0]
        window = Window(kernel, stride, dilation, before, (output[0], output[1]))
        return windows.checked_window(window)

    def turned(self) -> Self:
        """The same, for an image and weights whose rows and columns have changed places."""
        return self.replace(
            kernel_size=self.kernel_size[::-1],
            stride=self.stride[::-1],
            dilation=self.dilation[::-1],
            pad_list=(*self.pad_list[2:], *self.pad_list[:2]),
        )

    def groups(self, x_shape: Shape, w_shape: Shape) -> int:
        channels, filters, width = x_shape[3], w_shape[0], w_shape[3]
        groups = self.group or max(1, channels // max(1, width))
        if groups < 1 or channels != groups * width or filters % groups:
            raise _misfit(x_shape, w_shape, groups)
        return groups

    def output_channels(self, w_shape: Shape, groups: int) -> int:
        return w_shape[0]

    def infer(self, x: Operand, w: Operand, bias: Operand | None = None) -> TensorType:
        require_rank(x, 4, "the input")
        require_rank(w, 4, "the weights")
        require_same_dtype(x, w, bias)
        check_fused(self.activation_type, x)
        channels = self.output_channels(w.shape, self.groups(x.shape, w.shape))
        if bias is not None:
            require_size(bias, channels, "the bias")
        return x.with_shape((x.shape[0], *self.window(x.shape, w.shape).output, channels))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return 2 * math.prod(result.shape[:3]) * inputs[1].size

    def reference(self, x: Array, w: Array, bias: Array | None = None) -> Array:
        y = self._combine(x, w, self.window(x.shape, w.shape), self.groups(x.shape, w.shape))
        if bias is not None:
            y += bias.ravel()
        return activate(y, self.activation_type)

    def _combine(self, x: Array, w: Array, window: Window, groups: int) -> Array:
        return convolve(x, w, window, groups)

    def _steps(self, w_shape: Shape) -> tuple[Pair, Pair, Pair]:
        """The kernel, the stride and the dilation."""
        kernel = w_shape[1], w_shape[2]
        if min(kernel) < 1:
            raise ShapeError(f"the weights {dims(w_shape)} have an empty kernel")
        # Converters write -1 for a size that they do not know.
        if min(self.kernel_size, default=0) > 0 and tuple(self.kernel_size) != kernel:
            raise BadAttribute(
                f"kernel_size {dims(self.kernel_size)} is not that of the weights {dims(w_shape)}"
            )
        return kernel, windows.pair(self.stride, "stride"), windows.pair(self.dilation, "dilation")


@operator
class Conv2DFusion(Convolution):
    mode: int = 0


@operator
class AdderFusion(Convolution):
    """AdderNet's layer: minus the L1 distance between window and filter. Padding counts as 0."""

    def _combine(self, x: Array, w: Array, window: Window, groups: int) -> Array:
        width = w.shape[3]
        y = np.empty((len(x), *window.output, len(w)), x.dtype)
        y[...] = -np.abs(w).sum((1, 2, 3))  # The distance from a window of nothing but padding.
        for row, column, outputs, inputs in window.taps(x.shape[1:3]):
            pixels, filters = x[inputs], _by_group(w[:, row, column], groups)
            for channel in range(width):
                weights = filters[..., channel]
                gain = np.abs(weights) - np.abs(pixels[..., channel::width, None] - weights)
                y[outputs] += gain.reshape(*pixels.shape[:3], len(w))
        return y


@operator
class Conv2dTransposeFusion(Convolution):
    pad: tuple[int, ...] = ()  # Ignored in favour of `pad_list`.
    mode: int = 0
    output_paddings: tuple[int, ...] = ()

    def window(self, x_shape: Shape, w_shape: Shape) -> Window:
        kernel, stride, dilation = self._steps(w_shape)
        extra = windows.pair(self.output_paddings, "output_paddings", least=0)
        forward = Window(kernel, stride, dilation, (0, 0), (x_shape[1], x_shape[2]))
        windows.checked_window(forward)
        before, output = zip(*(self._crop(forward, a, extra[a]) for a in (0, 1)), strict=True)
        if any(size < 0 for size in output):
            raise ShapeError(f"padding {dims(self.pad_list)} leaves nothing of {dims(x_shape)}")
        return Window(kernel, stride, dilation, before, output)

    def groups(self, x_shape: Shape, w_shape: Shape) -> int:
        groups = self.group or 1
        if groups < 1 or x_shape[3] != w_shape[0] or w_shape[0] % groups:
            raise _misfit(x_shape, w_shape, groups)
        return groups

    def output_channels(self, w_shape: Shape, groups: int) -> int:
        return w_shape[3] * groups

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return 2 * math.prod(inputs[0].shape[:3]) * inputs[1].size

    def _combine(self, x: Array, w: Array, window: Window, groups: int) -> Array:
        return convolve_transposed(x, w, window, groups)

    def _crop(self, forward: Window, axis: int, extra: int) -> Pair:
        """The leading crop and the output's size along `axis`."""
        size, stride = forward.output[axis], forward.stride[axis]
        if size == 0:
            return 0, 0
        if windows.checked_pad_mode(self.pad_mode) == PadMode.SAME:
            output = size * stride + extra
            return larger(0, forward.reach(axis) - output) // 2, output
        if self.pad_mode == PadMode.VALID:  # Its size takes no account of the dilation.
            return 0, (size - 1) * stride + forward.kernel[axis] + extra
        before, after = windows.paddings(self.pad_list)[axis]
        return before, forward.reach(axis) - before - after + extra


def _misfit(x_shape: Shape, w_shape: Shape, groups: int) -> ShapeError:
    return ShapeError(
        f"the weights {dims(w_shape)} with group {groups} do not fit "
        f"the {x_shape[3]} channels of {dims(x_shape)}"
    )
