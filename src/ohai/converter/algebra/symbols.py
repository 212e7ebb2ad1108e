"""Dimensions that only a run will tell.

Such a dimension is a symbol: a very negative integer that is equal only to itself. Being
integers, symbols pass through the operators' own references, which is how shape chains are traced.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from ohai.errors import ShapeError
from ohai.graph import Shape
from ohai.support.text import dims

# A traced integer of which nothing is known. Symbols lie below it, and stand for 0 or more.
UNKNOWN = -(1 << 40)

_counter = itertools.count(UNKNOWN - 1, -1)


def fresh() -> int:
    return next(_counter)


def fresh_shape(rank: int) -> Shape:
    return tuple(fresh() for _ in range(rank))


def is_symbol(entry: int) -> bool:
    return entry < UNKNOWN


def as_dimension(entry: int) -> int:
    """A traced integer, used as a size."""
    return entry if entry >= 0 or is_symbol(entry) else fresh()


def is_static(shape: Iterable[int]) -> bool:
    return all(size >= 0 for size in shape)


def declared(shape: Iterable[int]) -> Shape:
    """With -1 for each symbol, as a file has it."""
    return tuple(max(size, -1) for size in shape)


def total(sizes: Iterable[int]) -> int:
    terms = [size for size in sizes if size != 0]
    return sum(terms) if is_static(terms) or len(terms) == 1 else fresh()


def product(sizes: Iterable[int]) -> int:
    result = 1
    for size in sizes:
        result = result * size if min(result, size) >= 0 or 1 in (result, size) else fresh()
    return result


def broadcast(*shapes: Shape) -> Shape:
    result = []
    for aligned in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        sizes = set(aligned) - {1}
        candidates = {size for size in sizes if size >= 0} or sizes or {1}
        if len(candidates) > 1 and is_static(candidates):
            listed = " with ".join(dims(declared(shape)) for shape in shapes)
            raise ShapeError(f"cannot broadcast {listed}")
        result.append(candidates.pop() if len(candidates) == 1 else fresh())
    return tuple(reversed(result))


def either(first: Shape | None, second: Shape | None) -> Shape | None:
    """What is known of a tensor that has one of two shapes."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else fresh() for a, b in zip(first, second, strict=True))


def replaced(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])
