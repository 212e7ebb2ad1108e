"""What can be said of a graph's outputs before it runs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ohai.errors import Error
from ohai.graph import Graph, Operand, TensorType, Value, dtypes
from ohai.shapes.answers import Answers
from ohai.shapes.call_types import result_types
from ohai.shapes.inference import Folder, infer_from
from ohai.shapes.proof import ProvingFolder, declared_form


def output_types(graph: Graph, input_types: Sequence[TensorType]) -> list[TensorType]:
    """With -1 for each dimension that depends on an unknown one, or on data."""
    if all(given.is_known for given in input_types):
        operands = [Operand(given.dtype, given.shape) for given in input_types]
        return _outputs_from(graph, dict(zip(graph.inputs, operands, strict=True)))
    folder = ProvingFolder()
    try:
        found = _inferred(graph, list(map(folder.any_of, input_types)), folder)
    except Error:  # A resize will report it.
        found = [None] * len(graph.outputs)
    pairs = zip(graph.outputs, found, strict=True)
    return [declared_form(result) if result else _declared(value) for value, result in pairs]


class OutputTypes:
    """`output_types` for a graph that is resized often."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._answers = Answers(functools.partial(_outputs_from, graph))

    def deferred(self, input_types: Sequence[TensorType]) -> Sequence[TensorType]:
        """They are worked out when one is first read."""
        return _Deferred(functools.cache(lambda: self._at(input_types)), len(self._graph.outputs))

    def _at(self, input_types: Sequence[TensorType]) -> list[TensorType]:
        if not all(given.is_known for given in input_types):
            return output_types(self._graph, input_types)
        inputs = dict(zip(self._graph.inputs, input_types, strict=True))
        try:
            results, tracer = self._answers.get(inputs, {})
        except Error:  # A run will report it.
            return list(map(_declared, self._graph.outputs))
        return [result.with_shape(list(map(tracer.value, result.shape))) for result in results]


class _Deferred(Sequence[TensorType]):
    def __init__(self, make: Callable[[], list[TensorType]], count: int) -> None:
        self._make, self._count = make, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return self._make()[index]


def _outputs_from(graph: Graph, inputs: Mapping[Value, Operand]) -> list[TensorType]:
    """For inputs of known shapes, which may be traced symbols."""
    found = _inferred(graph, [inputs[value] for value in graph.inputs], Folder())
    pairs = zip(graph.outputs, found, strict=True)
    return [result or _declared(value) for value, result in pairs]


def _inferred(
    graph: Graph, inputs: Sequence[Operand], folder: Folder
) -> Sequence[TensorType | None]:
    known = infer_from(graph, dict(zip(graph.inputs, inputs, strict=True)), folder)
    results = [x and TensorType(x.dtype, x.shape) for x in map(known.get, graph.outputs)]
    if graph.subgraphs:
        with contextlib.suppress(Error):  # The fault may lie in a branch that is never taken.
            called = result_types(graph, inputs, folder)
            return [own or other for own, other in zip(results, called, strict=True)]
    return results


def _declared(value: Value) -> TensorType:
    """Only the type and the rank of the file's hint, whose sizes may be stale."""
    hint = value.type or TensorType(dtypes.FLOAT32, ())
    return hint if value.data is not None else hint.with_shape((-1,) * max(1, hint.rank))
