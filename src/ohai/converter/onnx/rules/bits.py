"""Shifts of bits, as products and quotients of powers of two."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra.arithmetic import clip, where
from ohai.converter.algebra.movement import gather
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import DType, dtypes


@rule("BitShift")
def shift(node: SourceNode, x: Tensor, places: Tensor) -> Tensor:
    is_long = x.dtype == dtypes.INT32 and node.builder.integer_bits == 64
    declared = dtypes.INT64 if is_long else x.dtype
    bits = 8 * declared.itemsize
    places = places.cast(dtypes.INT32) if bits < 32 else places
    if declared.kind == "u":
        places = clip(places, 0, bits).cast(dtypes.INT32)
    else:  # A negative count shifts everything out, as too large a one does.
        places = clip(places, -1, bits) % (bits + 1)
    number = x.cast(dtypes.INT32) if bits < 32 else x  # Devices compute only in 32 bits.
    dtype = dtypes.INT32 if bits < 32 else declared
    if node.choice("direction", "LEFT", "RIGHT") == "LEFT":
        return _low_bits(number * _power(places, dtype, bits, beyond=0), x.dtype)
    if declared.kind == "u":
        quotient = number / _power(places, dtype, bits, beyond=1)
        return _low_bits(quotient * (places < bits).cast(quotient.dtype), x.dtype)
    quotient = number.combine("FloorDiv", _power(places, dtype, bits - 1, beyond=1))
    return where(places >= bits - 1, -(number < 0).cast(dtypes.INT32), quotient).cast(x.dtype)


def _low_bits(x: Tensor, dtype: DType) -> Tensor:
    """Devices make uint8 only from floats."""
    return ((x % 256).real() if dtype == dtypes.UINT8 else x).cast(dtype)


def _power(exponent: Tensor, dtype: DType, count: int, beyond: int) -> Tensor:
    """The first `count` powers of two, and then `beyond`."""
    powers = np.array([2**n for n in range(count)] + [beyond] * 2, np.uint64).astype(dtype)
    return gather(exponent.builder.constant(powers), exponent, 0)
