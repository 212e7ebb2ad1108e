"""What can be said of a graph's outputs before it runs."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from ohai.errors import Error
from ohai.graph import Graph, Operand, TensorType, Value, dtypes
from ohai.shapes.call_types import result_types
from ohai.shapes.inference import Folder, infer_from
from ohai.shapes.proof import ProvingFolder, declared_form


def output_types(graph: Graph, input_types: Sequence[TensorType]) -> list[TensorType]:
    """With -1 for each dimension that depends on an unknown one, or on data."""
    if all(given.is_known for given in input_types):
        return outputs_from(graph, [Operand(given.dtype, given.shape) for given in input_types])
    folder = ProvingFolder()
    try:
        found = _inferred(graph, list(map(folder.any_of, input_types)), folder)
    except Error:  # A resize will report it.
        found = [None] * len(graph.outputs)
    pairs = zip(graph.outputs, found, strict=True)
    return [declared_form(result) if result else _declared(value) for value, result in pairs]


def outputs_from(graph: Graph, inputs: Sequence[Operand]) -> list[TensorType]:
    """For inputs of known shapes, which may be traced symbols."""
    pairs = zip(graph.outputs, _inferred(graph, inputs, Folder()), strict=True)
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
