"""Resampling of NHWC images, whole or by region."""

from __future__ import annotations

import math
from typing import ClassVar, NamedTuple

import numpy as np

from ohai.errors import BadAttribute, RunError, ShapeError, UnsupportedError
from ohai.graph import Array, Format, Operand, Operator, TensorType
from ohai.ops.attributes import CoordinateTransformMode, NearestMode, ResizeMethod
from ohai.ops.quantization import round_half_away, saturate
from ohai.ops.registry import operator
from ohai.ops.shapes import require_integers, require_rank, require_size
from ohai.ops.windows import Pair
from ohai.sizes import smaller
from ohai.support.text import dims


class Samples(NamedTuple):
    """Along one axis, output `o` is the sum over `t` of `weights[o,t] * input[indices[o,t]]`."""

    indices: Array  # int32 [outputs, taps], all inside the input
    weights: Array  # float32 [outputs, taps]


def resample(x: Array, axis: int, samples: Samples) -> Array:
    """Apply `samples` along the height (axis 1) or the width (axis 2) of `x`."""
    indices, weights = samples
    y: Array = x.take(indices[:, 0], axis)
    if indices.shape[1] > 1:
        weights = weights.T.reshape(*weights.T.shape, *(1,) * (3 - axis))
        y = y * weights[0]
        for tap in range(1, len(weights)):
            y += x.take(indices[:, tap], axis) * weights[tap]
    return y


def _samples_at(positions: Array, size: int, method: int, cubic_coeff: float = 0) -> Samples:
    """Taps beyond the edges repeat the edge pixels."""
    position = positions[:, None]
    if method == ResizeMethod.NEAREST:
        indices, weights = np.floor(position + 0.5), np.ones_like(position)
    elif method == ResizeMethod.LINEAR:
        indices = np.floor(position) + np.arange(2)
        weights = 1 - np.abs(indices - position)
    else:
        indices = np.floor(position) + np.arange(-1, 3)
        weights = _cubic_weights(np.abs(indices - position), cubic_coeff)
    return Samples(indices.clip(0, size - 1).astype(np.int32), weights.astype(np.float32))


def _cubic_weights(distance: Array, a: float) -> Array:
    """Keys' kernel, for distances up to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.asarray(np.where(distance <= 1, near, far))


def _require_pixels(x: Operand, result: TensorType) -> TensorType:
    if result.size and not x.size:
        raise ShapeError(f"cannot make {dims(result.shape)} from the empty {dims(x.shape)}")
    return result


@operator
class Resize(Operator):
    """The size input holds integer sizes or float scales, as (h, w) or in NHWC order.

    One integer is Caffe's zoom. Without the input, the size is `new_height` by `new_width`.
    """

    kinds: ClassVar[str] = "biuf"
    growth: ClassVar[float] = 1.5  # One long axis takes tables many times the result's size.
    float_size_inputs: ClassVar[tuple[int, ...]] = (1,)
    is_channels_last: ClassVar[bool] = True

    format: Format = Format.NCHW  # Ignored: the data is always NHWC.
    method: ResizeMethod = ResizeMethod.LINEAR
    new_height: int = 0
    new_width: int = 0
    preserve_aspect_ratio: bool = False
    coordinate_transform_mode: CoordinateTransformMode = CoordinateTransformMode.ASYMMETRIC
    cubic_coeff: float = 0.0
    # Converters write these three, but a device's results do not depend on them.
    exclude_outside: int = 0
    extrapolation_value: float = 0.0
    nearest_mode: NearestMode = NearestMode.NORMAL

    def samples(self, size_in: int, size_out: int) -> Samples:
        """For one axis: one tap per output if nearest, two if linear and four if cubic."""
        position = self._positions(size_in, size_out)
        aligned = self.coordinate_transform_mode == CoordinateTransformMode.ALIGN_CORNERS
        if self.method == ResizeMethod.NEAREST and not aligned:
            position = np.floor(position)
        return _samples_at(position, size_in, self.method, self.cubic_coeff)

    def infer(self, x: Operand, size: Operand | None = None) -> TensorType:
        require_rank(x, 4, "the input")
        if self.preserve_aspect_ratio:
            raise UnsupportedError("preserve_aspect_ratio is not supported; give the exact size")
        if not ResizeMethod.LINEAR <= self.method <= ResizeMethod.CUBIC:
            raise BadAttribute(f"method {self.method} is not LINEAR, NEAREST or CUBIC")
        mode = self.coordinate_transform_mode
        if not CoordinateTransformMode.ASYMMETRIC <= mode <= CoordinateTransformMode.HALF_PIXEL:
            raise BadAttribute(f"coordinate_transform_mode {mode} is unknown")
        if x.dtype.kind == "b" and self.method != ResizeMethod.NEAREST:
            raise ShapeError(f"cannot interpolate {x}")
        height, width = self._plane((x.shape[1], x.shape[2]), size)
        if smaller(height, width) < (1 if x.size else 0):
            raise ShapeError(f"cannot resize {dims(x.shape)} to {dims((height, width))}")
        return _require_pixels(x, x.with_shape((x.shape[0], height, width, x.shape[3])))

    def reference(self, x: Array, size: Array | None = None) -> Array:
        plane = self._plane((x.shape[1], x.shape[2]), None if size is None else Operand.of(size))
        if x.size == 0:
            return np.empty((len(x), *plane, x.shape[3]), x.dtype)
        y = x
        # The axis that shrinks most goes first, so that what lies between is never the largest.
        for axis in sorted((1, 2), key=lambda a: plane[a - 1] / x.shape[a]):
            y = resample(y, axis, self.samples(x.shape[axis], plane[axis - 1]))
        return y if y.dtype == x.dtype or x.dtype.kind == "f" else saturate(y, x.dtype)

    def _positions(self, size_in: int, size_out: int) -> Array:
        """Dividing last keeps a position that is a whole number exact."""
        index = np.arange(size_out, dtype=np.float64)
        if self.coordinate_transform_mode == CoordinateTransformMode.ALIGN_CORNERS:
            return index * (size_in - 1) / max(1, size_out - 1)
        if self.coordinate_transform_mode == CoordinateTransformMode.HALF_PIXEL:
            return np.maximum((index + 0.5) * size_in / size_out - 0.5, 0)
        return index * size_in / size_out

    def _plane(self, plane: Pair, size: Operand | None) -> Pair:
        if size is None:
            return self.new_height, self.new_width
        if size.size == 1 and size.dtype.kind in "iu":
            height, width = (n and n + (n - 1) * (size.one_int() - 1) for n in plane)
            return height, width
        if size.size not in (2, 4):
            raise ShapeError(f"the size must hold 2 or 4 values, not {size}")
        spatial = slice(1, 3) if size.size == 4 else slice(None)
        if size.dtype.kind == "f":
            scales = size.numbers()[spatial]
            if not all(math.isfinite(scale) for scale in scales if isinstance(scale, float)):
                raise ShapeError(f"cannot scale by {dims(scales)}")
            height, width = map(_scaled, plane, scales)
        else:
            height, width = size.ints()[spatial]
        return height, width


def _scaled(size: int, scale: float) -> int:
    is_whole = isinstance(scale, float) and scale.is_integer()
    return size * int(scale) if is_whole else math.floor(size * scale + 0.5)


def _require_rows(table: Operand, width: int, role: str) -> None:
    if table.rank != 2 or table.shape[1] != width or table.dtype.kind != "f":
        raise ShapeError(f"{role} must be rows of {width} floats, not {table}")


def _image(images: Array, index: float) -> Array:
    if not 0 <= index < len(images):
        raise RunError(f"image {index:g} is outside a batch of {len(images)}")
    return np.asarray(images[int(index)])


@operator
class CropAndResize(Operator):
    """TensorFlow's. A box is (y1, x1, y2, x2), with 0 and 1 at the centres of the edge pixels."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"
    is_channels_last: ClassVar[bool] = True

    method: ResizeMethod = ResizeMethod.LINEAR
    extrapolation_value: float = 0.0

    def infer(self, x: Operand, boxes: Operand, indices: Operand, size: Operand) -> TensorType:
        if self.method not in (ResizeMethod.LINEAR, ResizeMethod.NEAREST):
            raise BadAttribute(f"method {self.method} is not LINEAR or NEAREST")
        require_rank(x, 4, "the input")
        _require_rows(boxes, 4, "the boxes")
        require_integers(indices, "the box indices")
        require_size(indices, boxes.shape[0], "the box indices")
        require_size(size, 2, "the size")
        return _require_pixels(x, x.with_shape((boxes.shape[0], *size.ints(), x.shape[3])))

    def reference(self, x: Array, boxes: Array, indices: Array, size: Array) -> Array:
        height, width = size.ravel().tolist()
        y = np.empty((len(boxes), height, width, x.shape[3]), x.dtype)
        for crop, box, index in zip(y if y.size else (), boxes, indices.ravel(), strict=False):
            rows, rows_inside = self._samples(box[0], box[2], x.shape[1], height)
            columns, columns_inside = self._samples(box[1], box[3], x.shape[2], width)
            crop[...] = resample(resample(_image(x, index)[None], 1, rows), 2, columns)[0]
            crop[~np.outer(rows_inside, columns_inside)] = self.extrapolation_value
        return y

    def _samples(self, start: float, end: float, size: int, count: int) -> tuple[Samples, Array]:
        """The samples along one axis, and which of them lie inside the image."""
        fraction = np.linspace(0, 1, count) if count > 1 else np.array([0.5])
        position = ((1 - fraction) * float(start) + fraction * float(end)) * (size - 1)
        slack = 1e-7 * size  # Rounding must not push a sample on the very edge outside.
        inside = (position >= -slack) & (position <= size - 1 + slack)
        return _samples_at(np.where(inside, position, 0), size, self.method), inside


@operator
class ROIPooling(Operator):
    """Caffe's maximum over a grid of bins. A region is (image, y1, x1, y2, x2), ends included."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"
    is_channels_last: ClassVar[bool] = True

    pooled_h: int = 0
    pooled_w: int = 0
    scale: float = 0.0

    def infer(self, x: Operand, regions: Operand) -> TensorType:
        if min(self.pooled_h, self.pooled_w) < 1:
            raise BadAttribute(f"cannot pool to {dims((self.pooled_h, self.pooled_w))}")
        require_rank(x, 4, "the input")
        _require_rows(regions, 5, "the regions")
        return x.with_shape((regions.shape[0], self.pooled_h, self.pooled_w, x.shape[3]))

    def reference(self, x: Array, regions: Array) -> Array:
        y = np.zeros((len(regions), self.pooled_h, self.pooled_w, x.shape[3]), x.dtype)
        corners = round_half_away(regions[:, 1:].astype(np.float32) * np.float32(self.scale))
        if not np.isfinite(corners).all():
            raise RunError("a region's corner is not a finite number")
        for pooled, index, (top, left, bottom, right) in zip(
            y, regions[:, 0], corners, strict=True
        ):
            image = _image(x, index)
            columns = _bins(left, right, self.pooled_w, x.shape[2])
            for row, rows in _bins(top, bottom, self.pooled_h, x.shape[1]):
                band = image[rows].max(0)
                for column, pixels in columns:
                    pooled[row, column] = band[pixels].max(0)
        return y


def _bins(first: float, last: float, count: int, size: int) -> list[tuple[int, slice]]:
    """The bins that hold a pixel. Their borders are worked out in single precision, as Caffe's."""
    step = np.float32(max(last - first + 1, 1)) / np.float32(count)
    borders = np.arange(count + 1, dtype=np.float32) * step
    starts = (np.floor(borders[:-1]) + first).clip(0, size).astype(int)
    ends = (np.ceil(borders[1:]) + first).clip(0, size).astype(int)
    return [(int(at), slice(starts[at], ends[at])) for at in np.flatnonzero(starts < ends)]
