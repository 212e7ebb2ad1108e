"""Gives a converted model's inputs and outputs the types that its callers want."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ohai.errors import InputError
from ohai.graph import DType, Graph, Node, Value, dtypes
from ohai.ops.quantization import QuantDTypeCast
from ohai.ops.unary import Cast

_END_TYPES = ("float32", "int8", "uint8", "int32")
_UINT8_SHIFT = 128


def end_type(name: str | None) -> DType | None:
    if name is not None and name not in _END_TYPES:
        raise InputError(f"inputs and outputs can be {', '.join(_END_TYPES)}, not {name!r}")
    return None if name is None else np.dtype(name)


def retype_inputs(graph: Graph, dtype: DType) -> None:
    """In place. int32 is for int64 inputs, and the other types are for quantised ones."""

    def reader(value: Value) -> tuple[Node, Value] | None:
        node = graph.sole_user(value)
        return (node, node.outputs[0]) if node and node.outputs else None

    for index, old in enumerate(graph.inputs):
        if graph.returns(old) or (found := _inner(old, dtype, reader)) is None:
            continue
        inner, casts = found
        for cast in casts:
            graph.remove(cast)
        graph.inputs[index] = new = _outer(old, inner, dtype)
        if new is not inner:
            graph.insert(_cast(new, inner))


def retype_outputs(graph: Graph, dtype: DType) -> None:
    """As `retype_inputs`. With control flow they stay: a phone runs nothing after a call."""
    if graph.subgraphs:
        return

    def maker(value: Value) -> tuple[Node, Value] | None:
        node = graph.producer(value)
        return (node, node.inputs[0]) if node and node.inputs else None

    for index, old in enumerate(graph.outputs):
        if (found := _inner(old, dtype, maker)) is None:
            continue
        inner = found[0]
        if inner is not old and (inner in graph.inputs or graph.returns(inner)):
            continue  # It has a name to keep.
        graph.outputs[index] = new = _outer(old, inner, dtype)
        if new is not inner:
            graph.insert(_cast(inner, new))
    graph.prune()


def _inner(
    end: Value, dtype: DType, step: Callable[[Value], tuple[Node, Value] | None]
) -> tuple[Value, list[Node]] | None:
    """The form of `end` that the model computes on, and the casts between. None to leave it."""
    if _dtype(end) == dtype:
        return None
    if dtype == dtypes.INT32:
        return (end, []) if _dtype(end) == dtypes.INT64 else None
    value, casts = end, []
    while _dtype(value) != dtypes.INT8:
        if (further := step(value)) is None or not isinstance(further[0].op, QuantDTypeCast):
            return None
        casts.append(further[0])
        value = further[1]
    grid = value.quantization
    return None if grid is None or grid.per_channel else (value, casts)


def _outer(old: Value, inner: Value, dtype: DType) -> Value:
    """It takes the name of the `old` end."""
    name = old.name
    old.name = f"{name}:{_dtype(old)}"
    if _dtype(inner) == dtype:
        inner.name, inner.format = name, old.format
        return inner
    grid = inner.quantization if dtype == dtypes.UINT8 else None
    return old.replace(
        name=name,
        type=old.type and old.type.with_dtype(dtype),
        quantization=grid and grid._replace(zero_point=grid.zero_point + _UINT8_SHIFT),
    )


def _cast(source: Value, target: Value) -> Node:
    src_t, dst_t = dtypes.to_id(_dtype(source)), dtypes.to_id(_dtype(target))
    name = f"{source.name}:to_{_dtype(target)}"
    if source.quantization or target.quantization:
        return Node(QuantDTypeCast(src_t=src_t, dst_t=dst_t), [source], [target], name)
    type_id = Graph.constant([dst_t], dtypes.INT32, f"{name}/type")
    return Node(Cast(), [source, type_id], [target], name)


def _dtype(value: Value) -> DType:
    return value.type.dtype if value.type else dtypes.FLOAT32
