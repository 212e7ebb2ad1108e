"""Numbers that tend to find faults: neighbours, small ones, and the edges of each type."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from ohai.graph import Array, DType, Shape

# On both sides of the kernels' vector, tile and panel widths.
SIZES = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 17, 23, 24, 25, 31, 32, 33, 49, 65)
_POWERS = (7, 8, 10, 12, 14, 15, 16, 20, 22, 24, 26, 28, 30, 31, 32, 40, 62, 63)
_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 2.0, 1e-40, 1e-8, 1e4, 1e9, 3e38, -3e38, math.inf, math.nan)


def integer(random: Random, old: int) -> int:
    kind = random.random()
    if kind < 0.3:
        return random.choice((old - 1, old + 1, old * 2, old // 2, -old))
    if kind < 0.6:
        return random.randint(-3, 5)
    if kind < 0.75:
        return random.choice(SIZES)
    return random.choice((1, 1, 1, -1)) * (1 << random.choice(_POWERS)) - random.randint(0, 1)


def scalar(random: Random, code: str, old: Any) -> Any:
    """Another value that the `struct` code can hold."""
    if code == "?":
        return not old
    if code in "fde":
        return random.choice(_FLOATS)
    bits = 8 * struct.calcsize(code)
    lowest = 0 if code.isupper() else -(1 << bits - 1)
    return (integer(random, int(old)) - lowest) % (1 << bits) + lowest


def vector(random: Random, code: str, old: Sequence[Any]) -> tuple[Any, ...]:
    items, kind = list(old), random.random()
    at = random.randrange(len(items)) if items else 0
    if not items or kind < 0.1:
        items.insert(at, scalar(random, code, 1))
    elif kind < 0.2:
        del items[at : random.choice((at + 1, None))]
    elif kind < 0.3:
        random.shuffle(items)
    elif kind < 0.4:
        items = [scalar(random, code, items[at])] * len(items)
    else:
        items[at] = scalar(random, code, items[at])
    return tuple(items)


def spoiled(random: Random, array: Array) -> Array:
    """A copy with a few other elements."""
    flat = array.flatten()
    with np.errstate(all="ignore"):
        for at in random.choices(range(flat.size), k=min(flat.size, random.randint(1, 2))):
            flat[at] = scalar(random, flat.dtype.char, flat[at])
    return flat.reshape(array.shape)


def tensor(random: Random, dtype: DType, shape: Shape) -> Array:
    """Mostly harmless values, so that a run gets far: integers are good as indices."""
    noise = np.frombuffer(random.randbytes(61), np.uint8)
    if dtype.kind == "f":
        values: Array = noise / 64 - 2
    else:
        values = noise if dtype.itemsize == 1 and dtype.kind != "b" else noise % 2
    array = np.resize(values.astype(dtype), shape).copy()
    return spoiled(random, array) if dtype.kind != "S" and random.random() < 0.3 else array
