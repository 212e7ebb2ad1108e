"""A trainer's own weights: which constants are writable, and how callers replace them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ohai.errors import InputError, ModelError
from ohai.graph import Array, Format, Graph, QuantType, TensorType, Value, dtypes
from ohai.graph.evaluation import checked_type
from ohai.normalize.layouts import resolve_layouts
from ohai.passes.editing import clone
from ohai.support.text import quoted
from ohai.train import roles
from ohai.train.errors import WrongWeightType

NewWeights = Mapping[str, Array | TensorType] | Iterable[tuple[str, Array | TensorType]]


class Weight(NamedTuple):
    """`data` is the array that the model reads and training changes, in the file's layout."""

    name: str
    data: Array
    format: Format


def with_own_variables(source: Graph) -> Graph:
    """A copy with its own data, in which all that training or a caller may change is variable."""
    graph = with_float_weights(source)
    shapes: set[Value] = set()  # They stay constant, so that the step can be planned ahead.
    steered = {update.rate for update in roles.updates(graph)}
    for node in graph.nodes:
        shapes.update(v for at, v in enumerate(node.inputs) if at in node.op.float_size_inputs)
        for value in roles.written(node):
            if value.data is None:
                raise ModelError(f"{node} overwrites {quoted(value.name)}, which is not a constant")
            steered.add(value)
    for value in graph.values():
        if value.data is not None:
            value.data = np.array(value.data, order="C")
            value.is_variable = value in steered or (_is_weight(value.data) and value not in shapes)
    return graph


def weights_of(graph: Graph) -> list[Weight]:
    state = _state(graph)
    return [
        Weight(value.name, value.data, value.format)
        for value in graph.values()
        if value.is_variable
        and value.data is not None
        and (_is_weight(value.data) or value in state)
    ]


def _state(graph: Graph) -> set[Value]:
    """What a step overwrites. Some of it has no dimension, like Adam's powers in most files."""
    written = (value for node in graph.nodes for value in roles.written(node))
    return {value for value in written if value.type and value.type.size}


def _is_weight(data: Array) -> bool:
    return data.dtype == dtypes.FLOAT32 and data.ndim > 0 and data.size > 0


class Changes:
    """New values for constants, checked and copied but not yet applied."""

    def __init__(self, graph: Graph, given: NewWeights) -> None:
        stored = {v.name: (v, v.data) for v in reversed(graph.values()) if v.data is not None}
        self._in_place: list[tuple[Array, Array]] = []
        # Those that only a rebuild can apply: other shapes, and what may have been folded.
        self.replacements: dict[Value, Value] = {}
        state, latest = _state(graph), dict[str, Array]()
        for name, new in given.items() if isinstance(given, Mapping) else given:
            if name not in stored or not (stored[name][1].ndim or stored[name][0] in state):
                raise InputError(f"the model has no weight named {quoted(name)}")
            latest[name] = _new_data(name, latest.get(name, stored[name][1]), new)
        self.names = set(latest)
        for name, data in latest.items():
            value, old = stored[name]
            if value.is_variable and data.shape == old.shape:
                self._in_place.append((old, data))
            else:
                self.replacements[value] = value.replace(data=data)

    def apply_in_place(self) -> None:
        for old, new in self._in_place:
            old[...] = new


def _new_data(name: str, old: Array, new: Array | TensorType) -> Array:
    new = new if isinstance(new, TensorType) else np.asarray(new)
    wanted = TensorType(new.dtype, new.shape)
    if wanted.dtype != old.dtype:
        raise WrongWeightType(
            f"weight {quoted(name)} is {dtypes.name(old.dtype)}, and cannot take {wanted}"
        )
    if min(wanted.shape, default=int(old.ndim == 0)) < 1:
        raise InputError(f"weight {quoted(name)} needs dimensions of 1 or more, not {wanted}")
    if isinstance(new, TensorType):
        return np.resize(old, checked_type(new).shape)
    return np.array(new.reshape(()) if old.ndim == 0 and new.size == 1 else new, order="C")


def with_float_weights(graph: Graph) -> Graph:
    """A clone whose float16 and quantised constants are float32: small updates need the digits."""
    expanded = clone(graph, _as_float)
    expanded = Graph(expanded.inputs, expanded.outputs, resolve_layouts(expanded.nodes), graph.name)
    for node in expanded.nodes:
        if node.quant_type == QuantType.WEIGHT:
            expanded.insert(node.replace(quant_type=QuantType.NONE))
    expanded.subgraphs = list(map(with_float_weights, graph.subgraphs))
    return expanded


def _as_float(value: Value) -> Value:
    if value.data is not None and value.quantization is not None:
        return value.replace(data=value.quantization.dequantize(value.data), quantization=None)
    if value.data is not None and value.data.dtype == dtypes.FLOAT16:
        return value.replace(data=value.data.astype(dtypes.FLOAT32))
    return value.replace()
