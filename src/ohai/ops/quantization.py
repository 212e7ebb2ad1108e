"""Conversions between real numbers and the integers that stand for them.

Files keep the parameters on tensors. `passes.normalize` moves them into the internal operators
here, so that nothing after it needs to look at a tensor's parameters.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, ModelError, RunError, ShapeError
from ohai.graph import Array, DType, Operand, Operator, Quantization, Shape, TensorType, dtypes
from ohai.ops.registry import operator
from ohai.ops.shapes import (
    require_integers,
    require_same_dtype,
    require_shape,
    require_size,
    resolve_axes,
    resolve_axis,
)
from ohai.support.text import dims

# What dynamic quantisation takes for the range of a tensor whose values are all equal.
RANGE_OF_A_CONSTANT = 0.01


def round_half_away(x: Array) -> Array:
    # Adding a full half would carry the largest value below one half up to 1.
    almost_half = np.nextafter(x.dtype.type(0.5), x.dtype.type(0))
    return np.asarray(np.trunc(x + np.copysign(almost_half, x)))


def saturate(steps: Array, dtype: DType) -> Array:
    """The nearest integers of `dtype`, with ties away from zero. NaN gives the lowest."""
    bounds = np.iinfo(dtype)
    if dtype.itemsize > 2:  # Single precision cannot hold these bounds.
        steps = steps.astype(np.float64)
    return round_half_away(np.fmin(np.fmax(steps, bounds.min), bounds.max)).astype(dtype)


def quantize(x: Array, quantization: Quantization, dtype: DType) -> Array:
    real = x.astype(np.float32)
    if quantization.offset is not None:
        real -= quantization.along_axis(quantization.offset, x.ndim)
    real /= quantization.along_axis(quantization.scale, x.ndim)
    real += quantization.along_axis(quantization.zero_point.astype(np.float32), x.ndim)
    return saturate(real, dtype)


def _require_fit(quantization: Quantization, x: TensorType) -> None:
    count = quantization.scale.size
    if count != 1 and x.shape[resolve_axis(quantization.axis, x.rank)] != count:
        raise ShapeError(f"{count} scales do not fit axis {quantization.axis} of {dims(x.shape)}")


class Dequantize(Operator):
    kinds: ClassVar[str] = "iu"

    quantization: Quantization

    def infer(self, q: Operand) -> TensorType:
        _require_fit(self.quantization, q)
        return q.with_dtype(dtypes.FLOAT32)

    def reference(self, q: Array) -> Array:
        return self.quantization.dequantize(q)


class DecodeBlocks(Operator):
    """Rows of bytes to `(level - zero) * scale`, with a scale for each block of a row.

    With 4 bits, the low halves of a block's bytes are its first levels, and the high halves follow.
    """

    kinds: ClassVar[str] = "u"

    scales: Array  # [rows, blocks, 1, 1]
    zeros: Array  # The same, or one number.
    bits: int

    def infer(self, packed: Operand) -> TensorType:
        rows, width = packed.shape
        return TensorType(dtypes.FLOAT32, (rows, width * 8 // self.bits))

    def reference(self, packed: Array) -> Array:
        levels = packed.reshape(*self.scales.shape[:3], -1)
        if self.bits == 4:
            levels = np.concatenate([levels & 15, levels >> 4], 2)
        real: Array = (levels.astype(np.float32) - self.zeros) * self.scales
        return real.reshape(len(packed), -1)


class Quantize(Operator):
    kinds: ClassVar[str] = "f"

    quantization: Quantization
    dtype: DType = dtypes.INT8

    def infer(self, x: Operand) -> TensorType:
        _require_fit(self.quantization, x)
        scale = self.quantization.scale
        if not (scale.min() > 0 and scale.max() < np.inf):
            raise ModelError(f"a quantisation scale must be positive and finite, not {scale.min()}")
        return x.with_dtype(self.dtype)

    def reference(self, x: Array) -> Array:
        return quantize(x, self.quantization, self.dtype)


@operator
class QuantDTypeCast(Operator):
    """The casts that need no parameters: between floats, and between int8 and uint8.

    `passes.normalize` turns every other into Quantize, Dequantize or both.
    """

    kinds: ClassVar[str] = "iuf"

    src_t: int = 0
    dst_t: int = 0
    axis: int = 0

    def needs_parameters(self, source: DType) -> bool:
        pair = {source, dtypes.from_id(self.dst_t)}
        return pair != {dtypes.INT8, dtypes.UINT8} and any(dtype.kind != "f" for dtype in pair)

    def infer(self, x: Operand) -> TensorType:
        target = dtypes.from_id(self.dst_t)
        if x.dtype != target and self.needs_parameters(x.dtype):
            raise ModelError(f"casting {x} to {dtypes.name(target)} needs a scale and zero point")
        return x.with_dtype(target)

    def reference(self, x: Array) -> Array:
        target = dtypes.from_id(self.dst_t)
        if x.dtype == target or target.kind == "f":
            return x.astype(target)
        return np.asarray(x.view(np.uint8) ^ np.uint8(128)).view(target)


@operator
class DynamicQuant(Operator):
    """Quantises to int8 over the range that the values have. Gives q, scale and zero point.

    A file's node has only the first output. The parameters broadcast against it.
    """

    kinds: ClassVar[str] = "f"
    spans_zero: ClassVar[bool] = False

    symmetric: bool = False
    dst_type: int = 32
    activation_channel: bool = False
    prefer_axis: int = 0
    transpose: bool = False
    prefer_axes: tuple[int, ...] = ()

    def range_axes(self, rank: int) -> Shape:
        """The axes that one pair of parameters covers."""
        single = (self.prefer_axis,) if self.activation_channel else ()
        kept = resolve_axes(self.prefer_axes or single, rank)
        return tuple(axis for axis in range(rank) if axis not in kept)

    def infer(self, x: Operand) -> list[TensorType]:
        if dtypes.from_id(self.dst_type) != dtypes.INT8:
            raise BadAttribute(f"dst_type {self.dst_type} must be int8 (32)")
        axes = self.range_axes(x.rank)
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        parameters = [TensorType(dtypes.FLOAT32, shape), TensorType(dtypes.INT32, shape)]
        return [x.with_dtype(dtypes.INT8), *parameters]

    def reference(self, x: Array) -> list[Array]:
        x = x.astype(np.float32, copy=False)
        axes = self.range_axes(x.ndim)
        first = 0 if self.spans_zero or not x.size else np.inf
        low = x.min(axes, keepdims=True, initial=first).astype(np.float64)
        high = x.max(axes, keepdims=True, initial=-first).astype(np.float64)
        extent, steps = (np.maximum(-low, high), 127) if self.symmetric else (high - low, 255)
        scale = np.where(extent == 0, RANGE_OF_A_CONSTANT, extent) / steps
        origin = np.zeros_like(scale) if self.symmetric else -128 - low / scale
        zero_point = saturate(np.asarray(origin), dtypes.INT32)
        scale = np.asarray(scale, np.float32)
        q = saturate(np.asarray(x / scale + zero_point.astype(np.float32)), dtypes.INT8)
        return [q, scale, zero_point]


class DynamicQuantWithZero(DynamicQuant):
    """Its range is widened to hold zero. A file spells it as `passes.zero_rows` says."""

    spans_zero: ClassVar[bool] = True


class DynamicDequantize(Operator):
    """The inverse of DynamicQuant, given its three outputs."""

    kinds: ClassVar[str] = "i"

    def infer(self, q: Operand, scale: Operand, zero_point: Operand) -> TensorType:
        require_integers(zero_point, "the zero points")
        require_shape(zero_point, scale.shape, "the zero points")
        return q.with_dtype(dtypes.FLOAT32)

    def reference(self, q: Array, scale: Array, zero_point: Array) -> Array:
        return np.asarray((q.astype(np.float32) - zero_point.astype(np.float32)) * scale)


@operator
class FakeQuantWithMinMaxVars(Operator):
    """TensorFlow's: rounds to a grid over [low, high], nudged so that 0 lies on it."""

    kinds: ClassVar[str] = "f"

    num_bits: int = 0
    narrow_range: bool = False

    def infer(self, x: Operand, low: Operand, high: Operand) -> TensorType:
        if not 2 <= self.num_bits <= 16:
            raise BadAttribute(f"num_bits must be from 2 to 16, not {self.num_bits}")
        require_same_dtype(x, low, high)
        require_size(low, self._range_count(x), "the minimum")
        require_size(high, self._range_count(x), "the maximum")
        return x

    def reference(self, x: Array, low: Array, high: Array) -> Array:
        low, high = low.ravel(), high.ravel()
        if (low > high).any():
            raise RunError("the minimum is above the maximum")
        steps = (1 << self.num_bits) - 1 - self.narrow_range
        scale = (high - low) / steps
        divisor = np.where(scale == 0, 1, scale)
        zero = round_half_away((-low / divisor).clip(0, steps))
        level = np.floor(x / divisor + zero + 0.5).clip(0, steps)
        return np.reshape((level - zero) * scale, x.shape)

    def _range_count(self, x: Operand) -> int:
        return 1


@operator
class FakeQuantWithMinMaxVarsPerChannel(FakeQuantWithMinMaxVars):
    """With a range for each index of the last axis."""

    def _range_count(self, x: Operand) -> int:
        return x.shape[resolve_axis(-1, x.rank)]
