"""The integer weight encodings made of fixed-width fields: bit packing, indexing and sparse.

Each stores a `bits`-wide integer q as the unsigned q + 2^(bits-1).
"""

from __future__ import annotations

import numpy as np

from ohai.errors import ModelError
from ohai.format.weights.bits import BitStream, pack_low_bit_first
from ohai.graph import Array, DType, dtypes


def is_bit_packed(dtype: DType, bits: int) -> bool:
    """The width alone decides, because old files do not say that they are packed."""
    return dtype in (dtypes.INT8, dtypes.INT16) and 0 < bits < 16 and bits != 8


def pack_bits(q: Array, bits: int) -> Array:
    half = 1 << (bits - 1)
    if q.size and not -half <= q.min() <= q.max() < half:
        raise ModelError(f"its values, {q.min()} to {q.max()}, do not fit in {bits} bits")
    packed = pack_low_bit_first(q.ravel().astype(np.int16) + np.int16(half), bits)
    return np.pad(packed, (0, packed.size % 2)) if bits > 8 else packed


def unpack_bits(data: memoryview, count: int, bits: int) -> Array:
    return _take_integers(BitStream(data, high_bit_first=False), count, bits)


def unpack_indexed(data: memoryview, count: int, bits: int) -> Array:
    return _take_indexed(BitStream(data, high_bit_first=True), count, bits)


def unpack_sparse(data: memoryview, count: int, bits: int, zero_points: Array) -> Array:
    stream = BitStream(data, high_bit_first=True)
    gap_width, entries = stream.take_one(8), stream.take_one(32)
    if entries > count or count % zero_points.size:
        raise ModelError(
            f"{entries} sparse entries in {zero_points.size} channels do not fit {count} weights"
        )
    values = _take_indexed(stream, entries, bits)
    positions = np.cumsum(stream.take(entries, gap_width), dtype=np.int64) + np.arange(entries)
    if entries and positions[-1] >= count:
        raise ModelError(f"its sparse weights reach element {positions[-1]} of {count}")
    q = np.repeat(zero_points.astype(values.dtype), count // zero_points.size)
    q[positions] = values
    return q


def _take_indexed(stream: BitStream, count: int, bits: int) -> Array:
    """A palette of the distinct values, then `count` indices into it."""
    if not 0 < bits <= 16:
        raise ModelError(f"its indexed weights are {bits} bits wide, not 1 to 16")
    palette = _take_integers(stream, stream.take_one(bits) or 1 << bits, bits)
    indices = stream.take(count, (palette.size - 1).bit_length())
    if count and indices.max() >= palette.size:
        raise ModelError(f"its weights use entry {indices.max()} of {palette.size} values")
    values: Array = palette[indices]
    return values


def _take_integers(stream: BitStream, count: int, bits: int) -> Array:
    fields = stream.take(count, bits)
    fields -= fields.dtype.type(1 << (bits - 1))  # Wraps round to two's complement.
    return fields.view(np.int8 if bits <= 8 else np.int16)
