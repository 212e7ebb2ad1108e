"""The geometry of a window that slides over the height and width of an NHWC tensor."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Shape
from ohai.ops.attributes import PadMode
from ohai.sizes import larger
from ohai.support.integers import divide_up
from ohai.support.text import dims

Pair = tuple[int, int]
Region = tuple[slice, slice, slice]  # Indexes the batch, the height and the width.

# Far beyond any real stride, dilation or padding.
_LARGEST_ATTRIBUTE = 1 << 20
# Native kernels hold positions in 32 bits.
_LARGEST_POSITION = (1 << 31) - 1


class Window(NamedTuple):
    """Output position `o` and kernel tap `t` meet input position `o*stride + t*dilation - before`.

    Each field is (height, width). In a transposed convolution input and output change places in
    that formula, so `before` crops the output. Positions outside the plane are padding.
    """

    kernel: Pair
    stride: Pair
    dilation: Pair
    before: Pair
    output: Pair

    def after(self, plane: Shape) -> Pair:
        """The bottom and right padding that the last window reaches, over an input of `plane`."""
        bottom, right = (larger(0, self.reach(a) - self.before[a] - plane[a]) for a in (0, 1))
        return bottom, right

    def reach(self, axis: int) -> int:
        """How many positions all the windows cover along `axis`, padding included."""
        last = (self.output[axis] - 1) * self.stride[axis]
        return last + span(self.kernel[axis], self.dilation[axis])

    def axis_taps(self, axis: int, size: int) -> Iterator[tuple[int, slice, slice]]:
        """Each tap that meets an input of `size`: its index, its outputs and their inputs."""
        stride, dilation, before = self.stride[axis], self.dilation[axis], self.before[axis]
        for tap in range(min(self.kernel[axis], divide_up(size + before, dilation))):
            origin = tap * dilation - before
            first = max(0, divide_up(-origin, stride))
            end = min(self.output[axis], divide_up(size - origin, stride))
            if first < end:
                inputs = slice(origin + first * stride, origin + (end - 1) * stride + 1, stride)
                yield tap, slice(first, end), inputs

    def taps(self, plane: Shape) -> Iterator[tuple[int, int, Region, Region]]:
        """Each tap that meets an input of `plane`: its row, column, outputs and their inputs."""
        batch = slice(None)
        columns = list(self.axis_taps(1, plane[1]))
        for row, rows_out, rows_in in self.axis_taps(0, plane[0]):
            for column, columns_out, columns_in in columns:
                yield row, column, (batch, rows_out, columns_out), (batch, rows_in, columns_in)


def span(kernel: int, dilation: int) -> int:
    """The distance from a kernel's first tap to its last, both included."""
    return (kernel - 1) * dilation + 1


def pair(values: Shape, role: str, least: int = 1) -> Pair:
    """A (height, width) attribute. An absent one is `least` twice."""
    if not values:
        return least, least
    if len(values) != 2 or min(values) < least or max(values) > _LARGEST_ATTRIBUTE:
        raise BadAttribute(
            f"{role} {dims(values)} must be two numbers from {least} to {_LARGEST_ATTRIBUTE}"
        )
    return values[0], values[1]


def paddings(values: Shape, most: int = _LARGEST_ATTRIBUTE) -> tuple[Pair, Pair]:
    """A [top, bottom, left, right] attribute, by axis. An absent or short one is zeros."""
    if len(values) < 4:
        return (0, 0), (0, 0)
    if len(values) > 4 or min(values) < 0 or max(values) > most:
        raise BadAttribute(f"padding {dims(values)} must be four numbers from 0 to {most}")
    return (values[0], values[1]), (values[2], values[3])


def checked_pad_mode(mode: int) -> int:
    if not PadMode.PAD <= mode <= PadMode.VALID:
        raise BadAttribute(f"pad_mode {mode} is not PAD, SAME or VALID")
    return mode


def same_window(plane: Shape, kernel: Pair, stride: Pair, dilation: Pair) -> Window:
    """One output per `stride` inputs, with the smaller half of the padding first."""
    output = divide_up(plane[0], stride[0]), divide_up(plane[1], stride[1])
    unpadded = Window(kernel, stride, dilation, (0, 0), output)
    bottom, right = unpadded.after(plane)
    return Window(kernel, stride, dilation, (bottom // 2, right // 2), output)


def checked_window(window: Window) -> Window:
    reach = window.reach(0), window.reach(1)
    if any(positions > _LARGEST_POSITION for positions in reach):
        raise ShapeError(f"the windows would cover {dims(reach)} positions, which is too many")
    return window
