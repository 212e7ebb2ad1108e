"""Concrete shapes that a model with unknown input dimensions accepts, found by trying some."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from ohai.errors import Error
from ohai.graph import Graph, Operand, TensorType, Value
from ohai.passes.inference import infer_types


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
