"""Makes up one input that a model accepts. It says nothing of any other: see `prove_types`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ohai.errors import Error
from ohai.graph import Graph, Operand, TensorType, Value
from ohai.shapes.inference import infer_types

# For an unknown dimension: (as the first, elsewhere). Multiples of 32 suit networks that halve an
# image, small sizes those with a table of positions, and the long ones audio.
_SIZES = ((1, 32), (1, 224), (1, 4), (1, 640), (2, 32), (1, 1), (1, 16000), (2, 2), (32, 32))


def candidate_types(declared: Sequence[TensorType]) -> Iterator[list[TensorType]]:
    """Ways to fill in the unknown dimensions, the likeliest first."""
    ways = (tuple(filled(given, *sizes) for given in declared) for sizes in _SIZES)
    return map(list, dict.fromkeys(ways))


def valid_types(graph: Graph, declared: Sequence[TensorType]) -> list[TensorType] | None:
    """The first candidate that the normalised `graph` accepts."""
    for types in candidate_types(declared):
        try:
            infer_types(graph, types)
        except Error:
            continue
        return types
    return None


def samples(
    graph: Graph, declared: Sequence[TensorType], sizes: Iterable[tuple[int, int]]
) -> Iterator[dict[Value, Operand]]:
    """What is known of each value, for every pair of `sizes` that the graph can take.

    A pair gives the size of an unknown first dimension, and that of any other unknown one.
    """
    tried = []
    for first, other in sizes:
        types = [filled(declared_type, first, other) for declared_type in declared]
        if types not in tried:
            tried.append(types)
            try:
                yield infer_types(graph, types)
            except Error:
                continue


def filled(declared: TensorType, first: int, other: int) -> TensorType:
    sizes = enumerate(declared.shape)
    return declared.with_shape([n if n >= 0 else other if axis else first for axis, n in sizes])
