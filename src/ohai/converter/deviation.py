"""How far a tensor is from what it should be, element by element."""

from __future__ import annotations

import math

import numpy as np

from ohai.graph import Array

# Masks fill with -1e4 or beyond, far from the scores beside them.
_LEAST_MASK, _MASK_GAP = 9e3, 100


def distances(got: Array, expected: Array) -> Array:
    """Infinite where only one of the two is infinite or NaN."""
    got, expected = got.astype(np.float64), expected.astype(np.float64)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(got - expected), nan=math.inf, posinf=math.inf)
    return np.where((got == expected) | (np.isnan(got) & np.isnan(expected)), 0, apart)


def errors(got: Array, expected: Array) -> Array:
    """Each distance as a share of the peak. An element that a mask filled is its own peak."""
    magnitudes = np.nan_to_num(np.abs(expected.astype(np.float64)), posinf=0)
    return np.asarray(distances(got, expected) / np.maximum(magnitudes, _peak(magnitudes)))


def _peak(magnitudes: Array) -> float:
    """The greatest that is no mask's, which would hide every error in the others."""
    large = np.unique(magnitudes[magnitudes >= _LEAST_MASK])
    steps = np.append(magnitudes.max(initial=0, where=magnitudes < _LEAST_MASK), large)
    gaps = np.flatnonzero(steps[1:] / _MASK_GAP > steps[:-1])
    return max(float(steps[gaps[0]]), 1) if gaps.size else float(steps[-1]) or 1
