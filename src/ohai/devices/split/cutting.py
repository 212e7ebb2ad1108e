"""Cutting a run of nodes out of a graph, and the node that stands in its place."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ohai.devices.allocator import Description
from ohai.devices.device import Device, Executable, Feature
from ohai.devices.errors import blaming
from ohai.graph import Array, Graph, Node, Operand, Operator, TensorType, Value
from ohai.graph.evaluation import evaluate
from ohai.normalize import Normalized
from ohai.shapes import declared_form, infer_types, prove_types
from ohai.shapes.arithmetic import has_values

Known = Mapping[Value, Operand]


class Partition(NamedTuple):
    """`graph` is what the device sees. `inputs` and `outputs` are its ends in the whole model."""

    nodes: Sequence[Node]
    graph: Graph
    inputs: Sequence[Value]
    outputs: Sequence[Value]

    def call(self, device: Device, executable: Executable, known: Known) -> DeviceCall:
        results = tuple(TensorType(known[v].dtype, known[v].shape) for v in self.outputs)
        return DeviceCall(device=device, executable=executable, results=results)


class SizedGraph:
    """A normalised graph at one set of input shapes, or at all those that a -1 allows.

    With a -1, the small tensors that follow from the sizes are worked out ahead of each run. Nodes
    read them from the keys of `sizes`, which stand for its values.
    """

    def __init__(self, graph: Graph, types: Sequence[TensorType], names: Collection[str]) -> None:
        """`names` are those of the file's nodes; normalising added the others."""
        self._is_exact = all(given.is_known for given in types)
        found = infer_types(graph, types) if self._is_exact else prove_types(graph, types)
        self.known = {v: Operand(x.dtype, declared_form(x).shape, x.data) for v, x in found.items()}
        self.sizes: dict[Value, Value] = {}
        self._names = names
        self._decoders = {node for node in graph.nodes if self._decodes_weights(node)}
        self.graph = graph.shallow_copy()
        self._ranks = {value: rank for rank, value in enumerate(graph.values())}
        self._typed: dict[Value, Value] = {}
        self._folded = self._fold_reads(found)
        self.nodes = list(filter(self.is_step, self.graph.nodes))

    def is_step(self, node: Node) -> bool:
        """Decoding a weight is no step of the model: each side does it for itself."""
        return node not in self._decoders

    def is_settled(self, node: Node) -> bool:
        """Whether it is arithmetic on open sizes, whose results nothing has to compute."""
        unread = (v in self._folded and v not in self.graph.outputs for v in node.outputs)
        return not self._is_exact and not node.has_effects and all(unread)

    def is_added(self, node: Node) -> bool:
        return node.name not in self._names

    def cut(self, nodes: Sequence[Node]) -> Partition:
        """The partition made of `nodes`, all of whose values must be known."""
        inside = set(nodes)
        produced = dict.fromkeys(value for node in nodes for value in node.outputs)
        read = {value for node in nodes for value in node.inputs}
        inputs = self._in_order(
            value for value in read if value not in produced and self._plain(value).data is None
        )
        returned = set(self.graph.outputs)
        outputs = self._in_order(
            value
            for value in produced
            if value in returned or not inside.issuperset(self.graph.users(value))
        )
        typed_nodes = [
            node.replace(
                inputs=map(self._plain, node.inputs), outputs=map(self._plain, node.outputs)
            )
            for node in nodes
        ]
        graph = Normalized(map(self._plain, inputs), map(self._plain, outputs), typed_nodes)
        return Partition(nodes, graph, inputs, outputs)

    def _decodes_weights(self, node: Node) -> bool:
        stored = all(value.constant is not None for value in node.inputs)
        return stored and node.op.pure and self.is_added(node)

    def _fold_reads(self, found: Known) -> Collection[Value]:
        """Read as given the results that the shapes decide, so that none crosses a boundary."""
        given = {
            value: Value(value.name, data=found[value].data, format=value.format)
            for node in self.graph.nodes
            if node not in self._decoders
            for value in node.outputs
            if value in found and has_values(found[value])
        }
        self.known |= {new: self.known[old] for old, new in given.items()}
        self._ranks |= {new: self._ranks[old] for old, new in given.items()}
        self.sizes = {new: old for old, new in given.items() if new.data is None}
        outputs = self.graph.outputs
        self.graph.substitute(given)
        self.graph.outputs = outputs
        return given.keys()

    def _plain(self, value: Value) -> Value:
        """`value` with its exact type and, if it is a weight, its decoded data."""
        if value not in self._typed:
            operand, producer = self.known[value], self.graph.producer(value)
            data = value.constant
            if producer is not None and producer in self._decoders:
                decoded = evaluate(producer, [stored.data for stored in producer.inputs])
                data = np.asarray(decoded[producer.outputs.index(value)], order="C")
            exact = TensorType(operand.dtype, operand.shape)
            self._typed[value] = Value(value.name, exact, data, format=value.format)
        return self._typed[value]

    def _in_order(self, values: Iterable[Value]) -> list[Value]:
        return sorted(values, key=self._ranks.__getitem__)


class DeviceCall(Operator):
    """Runs a compiled partition on the memory that the caller or the arena holds."""

    primitive: ClassVar[str] = "NNRT"
    kinds: ClassVar[str] = ""
    pure: ClassVar[bool] = False

    device: Device
    executable: Executable
    results: tuple[TensorType, ...]

    def infer(self, *inputs: Operand) -> Sequence[TensorType]:
        return self.results

    def reference(self, *inputs: Array) -> list[Array]:
        outputs = [np.empty(result.shape, result.dtype) for result in self.results]
        self.run_into([np.asarray(array, order="C") for array in inputs], outputs)
        return outputs

    def run_into(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if Feature.HOST_MEMORY in self.device.features:
            self._run(inputs, outputs)
        else:
            self._run_in_device_memory(inputs, outputs)

    def _run(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        with blaming(self.device.name, "run"):
            self.executable.run(inputs, outputs)

    def _run_in_device_memory(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        allocator = self.device.allocator
        borrowed: list[Array] = []

        def within_reach(array: Array) -> Array:
            if allocator.owns(array):
                return array
            borrowed.append(allocator.allocate(Description("staging", array.dtype, array.shape)))
            return borrowed[-1]

        try:
            sources, targets = list(map(within_reach, inputs)), list(map(within_reach, outputs))
            _copy_each(inputs, sources)
            self._run(sources, targets)
            _copy_each(targets, outputs)
        finally:
            for array in borrowed:
                allocator.release(array.ctypes.data)


def _copy_each(sources: Sequence[Array], targets: Sequence[Array]) -> None:
    for source, target in zip(sources, targets, strict=True):
        if source is not target:
            np.copyto(target, source)
