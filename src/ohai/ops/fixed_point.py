"""How a phone's int8 kernels multiply by a real number, bit for bit."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai.graph import Array

_FRACTION_BITS = 31


def multiply_high(x: Array, multiplier: Array, bits: int = _FRACTION_BITS) -> Array:
    """`x * multiplier / 2**bits`, with ties upward."""
    return np.asarray((x * multiplier + (1 << bits - 1)) >> bits)


def halved(x: Array, times: Array) -> Array:
    """`x / 2**times`, with ties away from zero."""
    return np.asarray(np.sign(x) * ((abs(x) + (1 << times >> 1)) >> times))


class FixedPoint(NamedTuple):
    """Positive factors, as `multiplier * 2**(exponent - 31)`."""

    multiplier: Array
    exponent: Array

    @staticmethod
    def of(factors: Array) -> FixedPoint:
        fraction, exponent = np.frexp(factors.astype(np.float64))
        multiplier = np.floor(np.ldexp(fraction, _FRACTION_BITS) + 0.5).astype(np.int64)
        carry = multiplier >> _FRACTION_BITS
        matters = exponent + carry >= -_FRACTION_BITS  # A smaller factor takes any int32 to 0.
        return FixedPoint((multiplier >> carry) * matters, (exponent + carry) * matters)

    def times(self, x: Array) -> Array:
        """Rounded twice: upward after the multiplier, then away from zero after the exponent."""
        left, right = np.maximum(self.exponent, 0), np.maximum(-self.exponent, 0)
        return halved(multiply_high(x.astype(np.int64) << left, self.multiplier), right)

    def takes(self, largest: Array | float) -> bool:
        """Whether 32 bits hold each stage, with a zero point added, for magnitudes up to these."""
        shifted = np.ldexp(np.asarray(largest, np.float64), np.maximum(self.exponent, 0))
        return bool((shifted + np.ldexp(0.5, -self.exponent) + 256 < 2.0**31).all())
