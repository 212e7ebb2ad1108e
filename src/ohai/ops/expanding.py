"""Operators that make a tensor larger by padding or repeating it."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai import limits
from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.ops.attributes import PaddingMode
from ohai.ops.registry import operator
from ohai.ops.shapes import broadcast, require_one_number, resolve_axes
from ohai.sizes import larger
from ohai.support.text import dims

_PADDING_MODES = (PaddingMode.CONSTANT, PaddingMode.REFLECT, PaddingMode.SYMMETRIC)


@operator
class PadFusion(Operator):
    """The inputs override `paddings` and `constant_value`. The value is cast to the type of x."""

    kinds: ClassVar[str] = "biuf"

    paddings: tuple[tuple[int, ...], ...] = ()
    padding_mode: PaddingMode = PaddingMode.CONSTANT
    constant_value: float = 0.0

    def widths(self, x: TensorType, paddings: Operand | None = None) -> list[tuple[int, int]]:
        """(before, after) per axis. None is negative, and a mirrored one needs just one image."""
        if self.padding_mode not in _PADDING_MODES:
            raise BadAttribute(f"padding_mode {int(self.padding_mode)} names no way to pad")
        flat = [w for pair in self.paddings for w in pair] if paddings is None else paddings.ints()
        if len(flat) != 2 * x.rank or any(width < 0 for width in flat):
            raise ShapeError(
                f"paddings {dims(flat)} must be two widths of 0 or more per axis of {dims(x.shape)}"
            )
        widths = list(zip(flat[::2], flat[1::2], strict=True))
        if self.padding_mode != PaddingMode.CONSTANT:
            edge = int(self.padding_mode == PaddingMode.REFLECT)
            for axis, widest in enumerate(larger(*pair) for pair in widths):
                if widest > larger(x.shape[axis] - edge, 0):
                    raise ShapeError(f"axis {axis} of {x} is too short to mirror {widest} elements")
        return widths

    def infer(
        self, x: Operand, paddings: Operand | None = None, value: Operand | None = None
    ) -> TensorType:
        if value is not None:
            require_one_number(value, "the padding value")
        pairs = zip(x.shape, self.widths(x, paddings), strict=True)
        return x.with_shape([before + size + after for size, (before, after) in pairs])

    def reference(
        self, x: Array, paddings: Array | None = None, value: Array | None = None
    ) -> Array:
        widths = self.widths(Operand.of(x), None if paddings is None else Operand.of(paddings))
        if not widths:
            return x
        if self.padding_mode == PaddingMode.CONSTANT:
            filler = np.asarray(self.constant_value if value is None else value)
            return np.pad(x, widths, constant_values=filler.astype(x.dtype).reshape(()))
        if self.padding_mode == PaddingMode.REFLECT:
            return np.pad(x, widths, "reflect")
        return np.pad(x, widths, "symmetric")


@operator
class TileFusion(Operator):
    """Multiple i is for axis `dims[i]`, or for axis i if there are no `dims`."""

    only_moves: ClassVar[bool] = True

    dims: tuple[int, ...] = ()

    def repeats(self, x: TensorType, multiples: Operand) -> Shape:
        """The number of copies along each axis."""
        counts = multiples.ints()
        axes = self.dims or range(len(counts))
        if len(counts) != len(axes) or len(counts) > x.rank or any(n < 0 for n in counts):
            raise ShapeError(f"cannot repeat axes {dims(axes)} of {x} {dims(counts)} times")
        by_axis = dict(zip(resolve_axes(axes, x.rank), counts, strict=True))
        return tuple(by_axis.get(axis, 1) for axis in range(x.rank))

    def infer(self, x: Operand, multiples: Operand) -> TensorType:
        pairs = zip(x.shape, self.repeats(x, multiples), strict=True)
        return x.with_shape([size * count for size, count in pairs])

    def reference(self, x: Array, multiples: Array) -> Array:
        return np.tile(x, self.repeats(Operand.of(x), Operand.of(multiples)))


@operator
class BroadcastTo(Operator):
    """Broadcasts both ways, as ONNX's Expand does. A size of -1 keeps the input's."""

    only_moves: ClassVar[bool] = True

    shape: tuple[int, ...] = ()

    def infer(self, x: Operand, shape: Operand | None = None) -> TensorType:
        given = self.shape if shape is None else shape.ints()
        limits.rank.check(len(given), "a tensor's rank")
        added = len(given) - x.rank
        wanted = list(given)
        for axis, size in enumerate(given):
            if size == -1 and axis >= added:
                wanted[axis] = 1
            elif size == -1 and axis < x.rank:  # A new axis has no size to keep but its namesake's.
                wanted[axis] = x.shape[axis]
            elif size < 0:
                raise ShapeError(f"cannot broadcast {dims(x.shape)} to {dims(given)}")
        return x.with_shape(broadcast(x.shape, tuple(wanted)))

    def reference(self, x: Array, *shape: Array) -> Array:
        return np.broadcast_to(x, self.infer(*map(Operand.of, (x, *shape))).shape)
