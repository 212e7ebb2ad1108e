"""The variable-length weight encodings, Huffman and FSE, which decode a symbol at a time."""

from __future__ import annotations

import array
import struct

import numpy as np

from ohai.errors import ModelError
from ohai.format.weights.budget import Budget
from ohai.graph import Array, DType
from ohai.support.integers import divide_up

_HUFFMAN_END = 128
_LONGEST_CODE = 256
_LARGEST_TABLE_LOG = 20
# A step of a Python loop is charged as this many decoded bytes, so that time is bounded too.
_STEP_COST = 16


def decode_huffman(data: memoryview, count: int, budget: Budget) -> Array:
    budget.spend(_STEP_COST * 2 * len(data))
    try:
        keys, codes, stream = bytes(data).split(b"#", 2)
        # A leading 1 keeps a code's length in its number.
        pairs = zip(codes.split(), keys.split(), strict=True)
        table = {int(b"1" + code, 2): int(key) for code, key in pairs}
    except ValueError:
        raise ModelError("its Huffman table is malformed") from None
    if not all(-128 <= key <= _HUFFMAN_END for key in table.values()):
        raise ModelError("its Huffman table has values that do not fit in int8")

    values = array.array("b")
    code = 1
    for bit in np.unpackbits(np.frombuffer(stream, np.uint8)).tobytes():
        code = code << 1 | bit
        key = table.get(code)
        if key == _HUFFMAN_END or code >> _LONGEST_CODE:
            break
        if key is not None:
            values.append(key)
            code = 1
    if len(values) != count:
        raise ModelError(f"its Huffman stream holds {len(values)} weights, not {count}")
    return np.frombuffer(values, np.int8)


def decode_fse(data: memoryview, count: int, dtype: DType, budget: Budget) -> Array:
    """Tabled asymmetric numeral systems. The symbols stand for floats or for integers."""
    try:
        symbols, table_log, word_count = struct.unpack_from("<HHI", data)
        column_size = divide_up(symbols, 2) * 8
        frequencies = np.frombuffer(data, "<u4", symbols, 8)
        values = np.frombuffer(
            data, "<f4" if dtype.kind == "f" else "<i4", symbols, 8 + column_size
        )
        words = np.frombuffer(data, "<u8", word_count, 8 + 2 * column_size)
        last_bits = data[8 + 2 * column_size + 8 * word_count]
    except (struct.error, ValueError, IndexError):
        raise ModelError(f"its {len(data)} bytes of FSE weights are cut short") from None
    if table_log > _LARGEST_TABLE_LOG or frequencies.sum(dtype=np.int64) != 1 << table_log:
        raise ModelError(f"its FSE frequencies do not fill a table of 2^{table_log} states")
    if last_bits > 64 or not word_count:
        raise ModelError(f"its FSE stream has {word_count} words and {last_bits} bits in the last")
    budget.spend(_STEP_COST * (count + (1 << table_log) + word_count))

    symbol_of, widths, bases = _fse_table(frequencies.astype(np.int64), table_log)
    states = _fse_states(words.tolist(), last_bits, table_log, widths, bases, count)
    decoded: Array = values.astype(dtype)[symbol_of][states[::-1]]
    return decoded


def _fse_table(frequencies: Array, table_log: int) -> tuple[Array, Array, Array]:
    """For each state: its symbol, the bits to take, and the state that they are added to."""
    size = 1 << table_log
    stride = size // 2 + size // 8 + 3
    if size > 1 and stride % 2 == 0:
        raise ModelError(f"an FSE table of {size} states cannot be spread")
    in_order = np.repeat(np.arange(frequencies.size), frequencies)
    symbol_of = np.empty(size, np.int64)
    symbol_of[np.arange(size) * stride % size] = in_order
    earlier = np.arange(size) - (np.cumsum(frequencies) - frequencies)[in_order]
    successor = np.empty(size, np.int64)
    successor[np.argsort(symbol_of, kind="stable")] = frequencies[in_order] + earlier
    widths = table_log + 1 - np.frexp(successor)[1].astype(np.int64)
    return symbol_of, widths, (successor << widths) - size


def _fse_states(
    words: list[int], last_bits: int, table_log: int, widths: Array, bases: Array, count: int
) -> Array:
    """The states that the decoder visits. Bits are taken from the low end of the last word."""
    moves = list(zip(widths.tolist(), ((1 << widths) - 1).tolist(), bases.tolist(), strict=True))
    held, held_bits = words.pop() >> (64 - last_bits), last_bits
    width, mask, base = table_log, (1 << table_log) - 1, 0
    states = array.array("I", bytes(4 * count))
    for index in range(count):
        if held_bits < width:
            if not words:
                raise ModelError(f"its FSE stream ends after {index} of {count} weights")
            held |= words.pop() << held_bits
            held_bits += 64
        states[index] = state = base + (held & mask)
        held >>= width
        held_bits -= width
        width, mask, base = moves[state]
    return np.frombuffer(states, np.uint32)
