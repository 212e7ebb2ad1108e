"""Makes up one input that a model accepts. It says nothing of any other: see `prove_types`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ohai.errors import Error
from ohai.graph import Array, Graph, TensorType
from ohai.shapes.inference import infer_types

# For an unknown dimension: (as the first, elsewhere). Multiples of 32 suit networks that halve an
# image, small sizes those with a table of positions, and the long ones audio.
_SIZES = (
    *((1, 32), (1, 224), (1, 4), (1, 640), (2, 32), (1, 1)),
    *((1, 512), (1, 1024), (1, 16000), (1, 160000), (2, 2), (32, 32)),
)
# What suits audio would make an image of gigabytes.
_MOST_ELEMENTS = 1 << 23


def candidate_types(declared: Sequence[TensorType], batch: int = 1) -> Iterator[list[TensorType]]:
    """Ways to fill in the unknown dimensions, the likeliest first. The very first has `batch`."""
    forms = declared, _as_pictures(declared), _without_past(declared)
    pairs = ((batch, _SIZES[0][1]), *_SIZES)
    ways = (tuple(_filled(given, *sizes) for given in form) for form in forms for sizes in pairs)
    for position, types in enumerate(dict.fromkeys(ways)):
        grown = (each for each, given in zip(types, declared, strict=True) if not given.is_known)
        if not position or all(each.size <= _MOST_ELEMENTS for each in grown):
            yield list(types)


def _as_pictures(declared: Sequence[TensorType]) -> list[TensorType]:
    """An image that does not even say how many channels it has is taken for [N, 3, H, W]."""
    return [t.with_shape((-1, 3, -1, -1)) if t.shape == (-1,) * 4 else t for t in declared]


def _without_past(declared: Sequence[TensorType]) -> list[TensorType]:
    """A decoder's mask is as long as its tokens and its cache together, so the cache is empty."""
    if all(given.rank == 4 for given in declared):
        return list(declared)
    is_cache = [t.rank == 4 and t.shape[1:].count(-1) == 1 for t in declared]
    pairs = zip(declared, is_cache, strict=True)
    return [_filled(given, -1, 0) if empties else given for given, empties in pairs]


def valid_types(graph: Graph, declared: Sequence[TensorType]) -> list[TensorType] | None:
    """The first candidate that the normalised `graph` accepts."""
    for types in candidate_types(declared):
        try:
            infer_types(graph, types)
        except Error:
            continue
        return types
    return None


def made_up(
    wanted: TensorType,
    random: np.random.Generator,
    floats: tuple[float, float] | None = None,
    integers: tuple[int, int] = (0, 1),
) -> Array:
    """Random values within these bounds. Floats without any are normally distributed.

    The integers 0 and 1 are valid as tokens, as masks and as flags.
    """
    if wanted.dtype.kind != "f":
        drawn: Array = random.integers(*integers, size=wanted.shape, endpoint=True)
    elif floats is None:
        drawn = random.normal(size=wanted.shape)
    else:
        drawn = random.uniform(*floats, size=wanted.shape)
    return np.asarray(drawn).astype(wanted.dtype)


def _filled(declared: TensorType, first: int, other: int) -> TensorType:
    pairs = zip(declared.shape, [first, *[other] * declared.rank], strict=False)
    return declared.with_shape([size if size >= 0 else filler for size, filler in pairs])
