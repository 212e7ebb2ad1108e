"""Chooses the scale and zero point for a range, and rounds constants to them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.graph import Array, Quantization, Value, dtypes
from ohai.ops.quantization import quantize

# A channel that is all but zero gets this share of the widest one's scale. Fixed-point kernels
# cannot shift by more.
_SMALLEST_SHARE = 2.0**-16
# Leaves room in single precision for the product of two scales.
_SMALLEST_SCALE = 2.0**-60
# Half of an int32 accumulator is the bias's, and half is the products'.
_LARGEST_BIAS = 2.0**30


def fit(low: Array, high: Array, bits: int = 8, *, symmetric: bool = False) -> Quantization:
    """A grid for each range, widened so that zero, and hence padding, is exact."""
    half = 1 << (bits - 1)
    low = np.minimum(low, 0, dtype=np.float64).ravel()
    high = np.maximum(high, 0, dtype=np.float64).ravel()
    scale = np.maximum(-low, high) / (half - 1) if symmetric else (high - low) / (2 * half - 1)
    scale = np.maximum(scale, _least_scale(scale))
    zero_point = np.zeros_like(scale) if symmetric else np.rint(-half - low / scale)
    return Quantization(scale.astype(np.float32), zero_point.astype(np.int32), 0, bits)


def fit_data(data: Array, axis: int | None, bits: int = 8, *, symmetric: bool) -> Quantization:
    """A grid for each index of `axis`, or one for the whole array."""
    others = tuple(each for each in range(data.ndim) if each != axis)
    grid = fit(data.min(others), data.max(others), bits, symmetric=symmetric)
    return grid._replace(axis=axis or 0) if grid.per_channel else grid


def rounded(value: Value, data: Array, grid: Quantization) -> Value:
    """A constant like `value` that holds `data` on `grid`."""
    half = 1 << (grid.bits - 1)
    dtype = dtypes.INT8 if grid.bits <= 8 else dtypes.INT16 if grid.bits <= 16 else dtypes.INT32
    q = np.asarray(np.clip(quantize(data, grid, dtype), -half, half - 1), order="C")
    return value.replace(data=q, quantization=grid, is_variable=False)


def rounded_layer(constants: Sequence[Value], grid: Quantization, x: Quantization) -> list[Value]:
    """A layer's weights on `grid`, or a coarser one, and then any bias. `x` is its input's grid."""
    weights, *biases = constants
    assert weights.data is not None
    scale = np.maximum(grid.scale, np.float32(_least_scale(grid.scale)))
    if not biases or (bias := biases[0].data) is None:
        return [rounded(weights, weights.data, grid._replace(scale=scale))]
    # Tiny weights beside a large bias get a coarser grid, so that the bias fits in 32 bits.
    coarsest = np.abs(bias.astype(np.float32)) / x.scale / _LARGEST_BIAS
    scale = np.maximum(scale, coarsest if grid.per_channel else coarsest.max())
    bias_grid = Quantization(scale * x.scale, np.zeros_like(grid.zero_point), bits=32)
    q = rounded(weights, weights.data, grid._replace(scale=scale))
    return [q, rounded(biases[0], bias, bias_grid)]


def _least_scale(scales: Array) -> float:
    return max(float(scales.max() or 1) * _SMALLEST_SHARE, _SMALLEST_SCALE)


def finite_floats(data: Array | None) -> Array | None:
    """`data`, if a grid can hold it. An attention mask's infinities must stay as they are."""
    if data is None or data.dtype not in (dtypes.FLOAT32, dtypes.FLOAT16) or not data.size:
        return None
    return data if np.isfinite(data).all() else None
