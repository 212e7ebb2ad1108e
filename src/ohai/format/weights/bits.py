"""Runs of equally wide bit fields. Eight fields span whole bytes, so each eighth is one slice."""

from __future__ import annotations

import numpy as np

from ohai.errors import ModelError
from ohai.graph import Array
from ohai.support.integers import divide_up

_WIDEST = 32


class BitStream:
    def __init__(self, data: memoryview, *, high_bit_first: bool) -> None:
        self._data = b"".join([data, bytes(8)])  # Fields are cut from eight-byte words.
        self._size = 8 * len(data)
        self._high_bit_first = high_bit_first
        self._position = 0

    def take_one(self, width: int) -> int:
        return int(self.take(1, width)[0])

    def take(self, count: int, width: int) -> Array:
        """The next `count` unsigned fields, each `width` bits wide."""
        start, self._position = self._position, self._position + count * width
        if width > _WIDEST:
            raise ModelError(f"its packed weights have fields of {width} bits")
        if self._position > self._size:
            raise ModelError(f"its packed weights need {self._position} bits but have {self._size}")
        mask = (1 << width) - 1
        fields = np.zeros(count, np.min_scalar_type(mask))
        word = ">u8" if self._high_bit_first else "<u8"
        for lane in range(min(8, count) if width else 0):
            byte, bit = divmod(start + lane * width, 8)
            words: Array = np.ndarray(fields[lane::8].shape, word, self._data, byte, (width,))
            shift = 64 - bit - width if self._high_bit_first else bit
            fields[lane::8] = (words >> np.uint64(shift)) & np.uint64(mask)
        return fields


def pack_low_bit_first(fields: Array, width: int) -> Array:
    """The bytes of unsigned `fields` of up to 16 bits, padded with zeros."""
    groups = divide_up(fields.size, 8)
    packed = np.zeros(groups * width + 2, np.uint8)
    for lane in range(8):
        byte, bit = divmod(lane * width, 8)
        shifted = fields[lane::8].astype(np.uint32) << bit
        for part in range(divide_up(bit + width, 8)):
            packed[byte + part :: width][: shifted.size] |= (shifted >> 8 * part).astype(np.uint8)
    return packed[: divide_up(fields.size * width, 8)]
