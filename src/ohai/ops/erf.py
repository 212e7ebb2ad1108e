"""The error function, which numpy lacks: Taylor series about the points of a fine grid."""

from __future__ import annotations

import functools
import math

import numpy as np

from ohai.graph import Array, DType, dtypes

_POINTS_PER_UNIT = 128
_SATURATION = 6  # From here on, erf rounds to 1 in float64.
# At most 1/256 from a grid point, this many terms leave less than a rounding error.
_TERMS = {dtypes.FLOAT32: 4, dtypes.FLOAT64: 8}


def erf(x: Array) -> Array:
    dtype = np.promote_types(x.dtype, dtypes.FLOAT32)
    magnitude = np.minimum(np.abs(x, dtype=dtype), dtype.type(_SATURATION))
    # fmin sends NaN to a real grid point; it reaches the result through the distance.
    nearest = np.rint(np.fmin(magnitude, _SATURATION) * _POINTS_PER_UNIT)
    distance = magnitude - nearest / _POINTS_PER_UNIT
    points = nearest.astype(np.intp)
    highest, *lower = _coefficients(dtype)[::-1]
    total = highest[points]
    for coefficient in lower:
        total *= distance
        total += coefficient[points]
    return np.asarray(np.copysign(total, x), x.dtype)


@functools.cache
def _coefficients(dtype: DType) -> Array:
    """Row n holds the nth derivative over n! at each grid point."""
    grid = np.arange(_SATURATION * _POINTS_PER_UNIT + 1) / _POINTS_PER_UNIT
    derivatives = [
        np.array([math.erf(point) for point in grid]),
        2 / math.sqrt(math.pi) * np.exp(-grid * grid),
    ]
    for n in range(_TERMS[dtype] - 2):  # Differentiating y'' = -2xy' n times gives this.
        derivatives.append(-2 * grid * derivatives[-1] - 2 * n * derivatives[-2])
    return np.array([row / math.factorial(n) for n, row in enumerate(derivatives)], dtype)
