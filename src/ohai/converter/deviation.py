"""How far a tensor is from what it should be, element by element."""

from __future__ import annotations

import math

import numpy as np

from ohai.graph import Array, Value
from ohai.ops.quantization import quantize

# Masks fill with -1e4 or beyond, far from the scores beside them.
_LEAST_MASK, _MASK_GAP = 9e3, 100


def as_model_input(array: Array, value: Value) -> Array:
    """Real numbers, on the grid of an input that has one."""
    if value.quantization is not None and value.type is not None and array.dtype.kind == "f":
        return quantize(array.astype(np.float32), value.quantization, value.type.dtype)
    return array if array.dtype.kind in "biuf" else array.astype(np.float32)


def as_real(array: Array, value: Value) -> Array:
    return value.quantization.dequantize(array) if value.quantization else array


def distances(got: Array, expected: Array) -> Array:
    """Infinite where only one of the two is infinite or NaN."""
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(got - expected), nan=math.inf, posinf=math.inf)
    return np.where((got == expected) | (np.isnan(got) & np.isnan(expected)), 0, apart)


def errors(got: Array, expected: Array) -> Array:
    """Each distance as a share of the peak. An element that a mask filled is its own peak."""
    magnitudes = _magnitudes(expected)
    return np.asarray(distances(got, expected) / np.maximum(magnitudes, _peak(magnitudes)))


def relative_error(got: Array, expected: Array) -> float:
    """The greatest of the `errors`. It is infinite if the shapes differ."""
    return float(errors(got, expected).max(initial=0)) if got.shape == expected.shape else math.inf


def overall_error(got: Array, expected: Array) -> float:
    """The norm of the errors, as a share of the norm of what is expected, masks aside."""
    magnitudes = _magnitudes(expected)
    shares = magnitudes / _peak(magnitudes)
    return float(np.linalg.norm(errors(got, expected)) / (np.linalg.norm(shares[shares <= 1]) or 1))


def _magnitudes(array: Array) -> Array:
    return np.asarray(np.nan_to_num(np.abs(array.astype(np.float64)), posinf=0))


def _peak(magnitudes: Array) -> float:
    """The greatest that is no mask's, which would hide every error in the others."""
    large = np.unique(magnitudes[magnitudes >= _LEAST_MASK])
    steps = np.append(magnitudes.max(initial=0, where=magnitudes < _LEAST_MASK), large)
    gaps = np.flatnonzero(steps[1:] / _MASK_GAP > steps[:-1])
    return max(float(steps[gaps[0]]), 1) if gaps.size else float(steps[-1]) or 1
