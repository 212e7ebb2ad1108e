"""Slow, plain encoders for the weight encodings, on strings of bits."""

import struct

import numpy as np


def _field(value, width):
    return format(int(value), f"0{width}b") if width else ""


def _high_first(bits):
    bits += "0" * (-len(bits) % 8)
    return bytes(int(bits[i : i + 8], 2) for i in range(0, len(bits), 8))


def bit_packed(q, bits):
    number = sum((int(v) + (1 << bits - 1)) << bits * i for i, v in enumerate(q.ravel()))
    unit = 8 if bits < 8 else 16
    return number.to_bytes(-(-q.size * bits // unit) * unit // 8, "little")


def _palette_and_indices(values, bits):
    palette = sorted(set(values))
    index_of = {value: index for index, value in enumerate(palette)}
    width = int(np.ceil(np.log2(len(palette))))
    text = _field(len(palette) % (1 << bits), bits)
    text += "".join(_field(value + (1 << bits - 1), bits) for value in palette)
    return text + "".join(_field(index_of[value], width) for value in values)


def indexed(q, bits):
    return _high_first(_palette_and_indices(q.ravel().tolist(), bits))


def sparse(q, bits, zero_points, gap_width):
    values, gaps, gap = [], [], 0
    for value, filler in zip(q.ravel(), np.repeat(zero_points, q[0].size), strict=True):
        if value == filler and gap < (1 << gap_width) - 1:
            gap += 1
        else:
            values.append(int(value))
            gaps.append(gap)
            gap = 0
    head = _field(gap_width, 8) + _field(len(values), 32) + _palette_and_indices(values, bits)
    return _high_first(head + "".join(_field(each, gap_width) for each in gaps))


def huffman(q):
    """With a unary code, whose lengths all differ."""
    keys = [*sorted(set(q.ravel().tolist())), 128]
    codes = {key: "0" * place + "1" for place, key in enumerate(keys)}
    head = "".join(f"{key} " for key in keys) + "#" + " ".join(codes.values()) + " #"
    return head.encode() + _high_first("".join(codes[key] for key in [*q.ravel().tolist(), 128]))


def fse(symbols, values, frequencies):
    size = sum(frequencies)
    table_log = size.bit_length() - 1
    table, position = [None] * size, 0
    for symbol, frequency in enumerate(frequencies):
        for _ in range(frequency):
            table[position] = symbol
            position = (position + size // 2 + size // 8 + 3) % size
    states = [[s for s in range(size) if table[s] == symbol] for symbol in range(len(frequencies))]

    state, bits = size, ""
    for symbol in symbols:
        dropped = 0
        while state >> dropped >= 2 * frequencies[symbol]:
            dropped += 1
        bits += _field(state % (1 << dropped), dropped)
        state = size + states[symbol][(state >> dropped) - frequencies[symbol]]
    bits += _field(state - size, table_log)

    words = [int(bits[i : i + 64].ljust(64, "0"), 2) for i in range(0, len(bits) + 1, 64)]
    padding = bytes(len(frequencies) % 2 * 4)
    head = struct.pack("<HHI", len(frequencies), table_log, len(words))
    columns = np.uint32(frequencies).tobytes() + padding + values.tobytes() + padding
    return head + columns + np.uint64(words).tobytes() + bytes([len(bits) % 64])
