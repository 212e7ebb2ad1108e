"""What can be said of a graph's outputs before all its shapes are known."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.errors import Error
from ohai.graph import Graph, Operand, TensorType, Value, dtypes
from ohai.passes.inference import infer_types

# Two trial sizes for an unknown dimension: (as a batch, elsewhere). Multiples of 32 suit networks
# that halve an image several times.
_TRIALS = ((2, 64), (3, 160))


def output_types(graph: Graph, input_types: Sequence[TensorType]) -> list[TensorType]:
    """With -1 for each dimension that depends on an unknown one, or on data."""
    if all(given.is_known for given in input_types):
        first = second = infer_types(graph, input_types)
    else:
        try:
            first, second = (_trial(graph, input_types, *sizes) for sizes in _TRIALS)
        except Error:
            return [_declared(value, trusted=True) for value in graph.outputs]
    return [_merged(first.get(v), second.get(v)) or _declared(v, False) for v in graph.outputs]


def _trial(
    graph: Graph, input_types: Sequence[TensorType], batch: int, other: int
) -> dict[Value, Operand]:
    def sized(given: TensorType) -> TensorType:
        sizes = enumerate(given.shape)
        return given.with_shape([n if n >= 0 else other if axis else batch for axis, n in sizes])

    return infer_types(graph, [sized(given) for given in input_types])


def _merged(first: TensorType | None, second: TensorType | None) -> TensorType | None:
    if first is None or second is None or first.rank != second.rank:
        return None
    pairs = zip(first.shape, second.shape, strict=True)
    return first.with_shape([a if a == b else -1 for a, b in pairs])


def _declared(value: Value, trusted: bool) -> TensorType:
    """The file's hint. One that admits to no unknown dimension may be stale."""
    hint = value.type or TensorType(dtypes.FLOAT32, ())
    if value.data is not None or (trusted and not hint.is_known):
        return hint
    return hint.with_shape((-1,) * max(1, hint.rank))
