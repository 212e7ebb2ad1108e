"""Maximum and average pooling of NHWC tensors. Padding never takes part."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Format, Operand, Operator, Shape, TensorType
from ohai.ops import windows
from ohai.ops.activation import activate, check_fused
from ohai.ops.attributes import ActivationType, PadMode, RoundMode
from ohai.ops.registry import operator
from ohai.ops.shapes import require_rank
from ohai.ops.windows import Window
from ohai.sizes import larger
from ohai.support.text import dims

# No weights bound a pool's work, as they do a convolution's. Devices stop at 50.
_MOST_PADDING = 4096


def max_pool(x: Array, window: Window) -> Array:
    """A window that lies wholly in the padding gives the lowest finite value."""
    if x.dtype.kind != "f":
        return _pool(x, window, np.maximum, np.iinfo(x.dtype).min)
    peaks = _pool(x, window, np.maximum, -np.inf)
    np.copyto(peaks, np.finfo(x.dtype).min, where=pixel_counts(window, x.shape[1:3]) == 0)
    return peaks


def average_pool(x: Array, window: Window) -> Array:
    """A window that lies wholly in the padding gives 0."""
    total = _pool(x, window, np.add, 0)
    total /= np.maximum(pixel_counts(window, x.shape[1:3]), 1).astype(x.dtype)
    return total


def pixel_counts(window: Window, plane: Shape) -> Array:
    """How many pixels of `plane` each window holds, as [height, width, 1]."""
    (top, bottom), (left, right) = (_bounds(window, axis, plane[axis]) for axis in (0, 1))
    return np.outer(bottom - top, right - left)[..., None]


def _bounds(window: Window, axis: int, size: int) -> tuple[Array, Array]:
    starts = np.arange(window.output[axis]) * window.stride[axis] - window.before[axis]
    return starts.clip(0, size), (starts + window.kernel[axis]).clip(0, size)


def _pool(x: Array, window: Window, combine: np.ufunc, initial: Any) -> Array:
    """One axis at a time, in a loop over the taps or over the outputs, whichever are fewer."""
    # The axis that shrinks most goes first, so that what lies between is never the largest array.
    for axis in sorted((0, 1), key=lambda a: window.output[a] / max(1, x.shape[a + 1])):
        shape = list(x.shape)
        size, shape[axis + 1] = shape[axis + 1], window.output[axis]
        y = np.full(shape, initial, x.dtype)
        source, target = x.swapaxes(0, axis + 1), y.swapaxes(0, axis + 1)
        if window.kernel[axis] <= window.output[axis]:
            for _, outputs, inputs in window.axis_taps(axis, size):
                combine(target[outputs], source[inputs], out=target[outputs])
        else:
            for output, (start, end) in enumerate(zip(*_bounds(window, axis, size), strict=True)):
                combine.reduce(source[start:end], 0, out=target[output], initial=initial)
        x = y
    return x


class Pooling(Operator):
    growth: ClassVar[float] = 2
    is_channels_last: ClassVar[bool] = True

    kernel_size: tuple[int, ...] = ()
    strides: tuple[int, ...] = ()
    pad: tuple[int, ...] = ()
    pad_mode: PadMode = PadMode.PAD
    round_mode: RoundMode = RoundMode.FLOOR
    format: Format = Format.NCHW  # Ignored: the data is always NHWC.
    global_: bool = False
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    def window(self, x_shape: Shape) -> Window:
        """The kernel may be larger than the plane, and a window may lie wholly in the padding."""
        plane = x_shape[1], x_shape[2]
        if self.global_:
            if 0 in plane:
                raise ShapeError(f"cannot pool the empty plane of {dims(x_shape)}")
            return Window(plane, (1, 1), (1, 1), (0, 0), (1, 1))
        if not self.kernel_size:
            raise BadAttribute("kernel_size is needed unless the pooling is global")
        kernel = windows.pair(self.kernel_size, "kernel_size")
        stride = windows.pair(self.strides, "strides")
        if windows.checked_pad_mode(self.pad_mode) == PadMode.SAME:
            return windows.checked_window(windows.same_window(plane, kernel, stride, (1, 1)))
        pads = windows.paddings(self.pad, _MOST_PADDING)
        height, width = (self._count(plane[a], sum(pads[a]), kernel[a], stride[a]) for a in (0, 1))
        before = pads[0][0], pads[1][0]
        return windows.checked_window(Window(kernel, stride, (1, 1), before, (height, width)))

    def infer(self, x: Operand) -> TensorType:
        require_rank(x, 4, "the input")
        check_fused(self.activation_type, x)
        return x.with_shape((x.shape[0], *self.window(x.shape).output, x.shape[3]))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return result.size * math.prod(self.window(inputs[0].shape).kernel)

    def _count(self, size: int, padding: int, kernel: int, stride: int) -> int:
        if self.round_mode not in (RoundMode.FLOOR, RoundMode.CEIL):
            raise BadAttribute(f"round_mode {self.round_mode} is not FLOOR or CEIL")
        slack = size + padding - kernel + (stride - 1 if self.round_mode == RoundMode.CEIL else 0)
        return larger(1, slack // stride + 1) if size else 0


@operator
class MaxPoolFusion(Pooling):
    kinds: ClassVar[str] = "iuf"

    def reference(self, x: Array) -> Array:
        return activate(max_pool(x, self.window(x.shape)), self.activation_type)


@operator
class AvgPoolFusion(Pooling):
    kinds: ClassVar[str] = "f"

    def reference(self, x: Array) -> Array:
        return activate(average_pool(x, self.window(x.shape)), self.activation_type)
