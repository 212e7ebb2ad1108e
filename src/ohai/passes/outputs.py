"""What can be said of a graph's outputs before all its shapes are known."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ohai.errors import Error
from ohai.graph import Graph, TensorType, Value, dtypes
from ohai.passes.call_types import result_types
from ohai.passes.inference import infer_types
from ohai.passes.samples import filled

# Pairs of trial sizes for an unknown dimension: (as a batch, elsewhere). Multiples of 32 suit
# networks that halve an image several times, and small sizes those with a table of positions.
_TRIALS = ((2, 64), (3, 160)), ((2, 4), (3, 8))


def output_types(graph: Graph, input_types: Sequence[TensorType]) -> list[TensorType]:
    """With -1 for each dimension that depends on an unknown one, or on data."""
    if all(given.is_known for given in input_types):
        first = second = _inferred(graph, input_types)
    elif trials := _trials(graph, input_types):
        first, second = trials
    else:
        return [_declared(value, trusted=True) for value in graph.outputs]
    found = zip(graph.outputs, first, second, strict=True)
    return [_merged(a, b) or _declared(value, False) for value, a, b in found]


def _inferred(graph: Graph, input_types: Sequence[TensorType]) -> Sequence[TensorType | None]:
    known = infer_types(graph, input_types)
    if graph.subgraphs:
        with contextlib.suppress(Error):  # The fault may lie in a branch that is never taken.
            if results := result_types(graph, input_types):
                return results
    return [known.get(value) for value in graph.outputs]


def _trials(graph: Graph, input_types: Sequence[TensorType]) -> list[Sequence[TensorType | None]]:
    for pair in _TRIALS:
        with contextlib.suppress(Error):
            return [_inferred(graph, [filled(t, *sizes) for t in input_types]) for sizes in pair]
    return []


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
