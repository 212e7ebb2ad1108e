"""Runs a model and keeps every tensor, as the real numbers that it stands for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ohai.graph import Array, Graph, Node, Value, dtypes
from ohai.ops.quantization import quantize
from ohai.runtime.model import Model
from ohai.shapes.survey import all_nodes

Counter = Callable[[int, int], None]


def to_real(array: Array, value: Value) -> Array:
    if value.quantization is None or array.dtype.kind not in "iu":
        return array
    return value.quantization.dequantize(array)


def from_real(array: Array, value: Value) -> Array:
    """Floats for a quantised input go onto its grid. Anything else is left as it is."""
    if value.quantization is None or value.type is None or array.dtype.kind != "f":
        return array
    return quantize(array.astype(dtypes.FLOAT32), value.quantization, value.type.dtype)


class Step(NamedTuple):
    node: Node
    inputs: list[Array]
    outputs: list[Array]


class Trace:
    """`steps` has each node's first run. `outputs` come from an ordinary run, with its fusions.

    `progress` hears how many nodes have run, and how many there are.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Array], progress: Counter) -> None:
        self.graph = graph
        self._progress, self._total = progress, len(list(all_nodes(graph)))
        progress(0, self._total)
        self.steps: dict[Node, Step] = {}
        self._copies: dict[Value, Array] = {}
        model = Model(graph)
        given = list(map(from_real, inputs, graph.inputs))
        self.outputs = list(map(to_real, model.predict(*given), graph.outputs))
        typed = zip(given, model.inputs, strict=True)
        self.inputs = [array.astype(info.dtype, order="C") for array, info in typed]
        model.run(self.inputs, observer=self)

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        """Everything is recorded afterwards."""

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if node not in self.steps:
            given = list(map(self._kept, node.inputs, inputs))
            self.steps[node] = Step(node, given, list(map(self._kept, node.outputs, outputs)))
            self._progress(len(self.steps), self._total)

    def _kept(self, value: Value, array: Array) -> Array:
        if value.constant is not None:
            return value.constant
        if value not in self._copies:
            self._copies[value] = array.copy()
        return self._copies[value]
