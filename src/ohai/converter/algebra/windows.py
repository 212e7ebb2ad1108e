"""The sliding windows of convolutions and pools, over tensors with their channels first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import maximum
from ohai.converter.algebra.movement import Size, arange, gather, pad, size, squeeze, unsqueeze
from ohai.converter.algebra.tensor import Tensor
from ohai.graph import Shape
from ohai.ops.attributes import PadMode
from ohai.ops.layout import TO_NHWC


class Axis(NamedTuple):
    """A window along one axis."""

    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    # SAME_UPPER or SAME_LOWER if the padding depends on the size. `before` and `after` are then 0.
    same: str = ""

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def unpadded(self) -> Axis:
        return Axis(self.kernel, self.stride, self.dilation)

    def widths(self, x: Tensor, place: int) -> tuple[Size, Size]:
        """The padding around the axis `place` of `x`."""
        if not self.same:
            return self.before, self.after
        x.builder.must_resize |= self.same == "SAME_UPPER"
        amount = maximum(self.extent - 1 - (size(x, place) - 1) % self.stride, 0)
        less = amount / 2
        return (less, amount - less) if self.same == "SAME_UPPER" else (amount - less, less)

    def output(self, length: int) -> int:
        added = -1 if self.same else self.before + self.after - self.extent
        if length >= 0:
            return (length + added) // self.stride + 1
        return length if (self.stride, added) == (1, -1) else symbols.fresh()

    def padded_by(self, amount: int, more_after: bool) -> Axis:
        """With `amount` shared between the ends. A negative one goes to the end."""
        before = max(0, amount // 2 if more_after else amount - amount // 2)
        return self._replace(before=before, after=amount - before)


def same_padded(axes: Sequence[Axis], plane: Shape, mode: str) -> list[Axis]:
    """`mode` is SAME_UPPER or SAME_LOWER: the end that gets more of an odd padding."""
    strided = [n for n, axis in zip(plane, axes, strict=True) if min(axis.stride, axis.extent) > 1]
    if strided and (mode == "SAME_UPPER" or not symbols.is_static(strided)):
        return [axis.unpadded._replace(same=mode) for axis in axes]
    return [
        axis.padded_by(max(0, axis.extent - (n % axis.stride or axis.stride)), mode == "SAME_UPPER")
        for n, axis in zip(plane, axes, strict=True)
    ]


def as_image(x: Tensor) -> Tensor:
    """[N,C,L] or [N,C,H,W] as NHWC, with a height of 1 for the first."""
    if x.order == (0, 2, 1):
        return unsqueeze(x.stored, [1])
    return (x if x.rank == 4 else unsqueeze(x, [2])).transpose(TO_NHWC)


def from_image(image: Tensor, rank: int) -> Tensor:
    return image.viewed(TO_NHWC) if rank == 4 else squeeze(image, [1]).viewed((0, 2, 1))


def planar(axes: Sequence[Axis]) -> tuple[Axis, Axis]:
    """The axes of the image that `as_image` gives."""
    height, width = (Axis(), *axes)[-2:]
    return height, width


def pad_mode(height: Axis, width: Axis) -> PadMode:
    return PadMode.SAME if width.same else PadMode.PAD


def pad_list(height: Axis, width: Axis) -> Shape:
    return height.before, height.after, width.before, width.after


def padded(x: Tensor, place: int, axis: Axis, filler: float) -> Tensor:
    return pad(x, [axis.widths(x, place) if i == place else (0, 0) for i in range(x.rank)], filler)


def with_zeros(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """`x` with the padding of all its spatial axes."""
    return pad(x, [(0, 0), (0, 0), *(axis.widths(x, place) for place, axis in enumerate(axes, 2))])


def taps(x: Tensor, place: int, axis: Axis, filler: float) -> Tensor:
    """The windows along `place`, each laid out along a new axis after it."""
    x = padded(x, place, axis, filler)
    starts = arange(0, size(x, place) - (axis.extent - 1), axis.stride)
    offsets = arange(0, x.builder.integers(axis.extent), axis.dilation)
    return gather(x, unsqueeze(starts, [1]) + offsets, place)
