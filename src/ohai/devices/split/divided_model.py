"""A model at one set of input shapes, divided between a device and the CPU."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ohai import limits
from ohai.devices.compiler import Compiler
from ohai.devices.device import Device, Executable
from ohai.devices.errors import blaming
from ohai.devices.split import node_choice
from ohai.devices.split.cutting import DeviceCall, Known, Partition, SizedGraph
from ohai.devices.split.node_choice import Placement
from ohai.errors import DeviceError, ModelError
from ohai.graph import Graph, Node, Operand, TensorType, Value
from ohai.normalize import Normalized
from ohai.support.text import quoted


class Division(NamedTuple):
    """The partitions of a model. Each `known` is what one set of exact shapes tells of it."""

    graph: Graph
    partitions: Sequence[Partition]
    placement: Sequence[Placement]
    sizes: Mapping[Value, Value]  # As in `SizedGraph`.

    def compile(self, device: Device, compiler: Compiler, known: Known) -> list[Executable]:
        with blaming(device.name, "compile"):
            limits.partition_count.check(len(self._needed), "the number of partitions")
        return compiler.compile(self._needed, {**known, **self._sizes_at(known)})

    def link(self, device: Device, executables: Sequence[Executable], known: Known) -> Graph:
        """The graph with one node in place of each partition."""
        calls = {}
        for number, (part, executable) in enumerate(zip(self._needed, executables, strict=True)):
            op, name = part.call(device, executable, known), f"{device.name}-partition{number}"
            calls[part.nodes[0]] = Node(op, part.inputs, part.outputs, name)
        taken = {node for partition in self.partitions for node in partition.nodes}
        nodes = (calls.get(n, n) for n in self.graph.nodes if n in calls or n not in taken)
        graph = Normalized(self.graph.inputs, self.graph.outputs, nodes, self.graph.name)
        graph.substitute({v: v.replace(data=x.data) for v, x in self._sizes_at(known).items()})
        graph.prune()
        return graph

    def without_weights(self) -> Division:
        """What `link` needs, which is not the decoded weights."""
        return self._replace(partitions=[part._replace(graph=Graph()) for part in self.partitions])

    @property
    def boundary(self) -> frozenset[Value]:
        return frozenset(v for part in self.partitions for v in (*part.inputs, *part.outputs))

    @property
    def _needed(self) -> list[Partition]:
        return [partition for partition in self.partitions if partition.outputs]

    def _sizes_at(self, known: Known) -> dict[Value, Operand]:
        return {read: known[source] for read, source in self.sizes.items()}


def divide(sized: SizedGraph, device: Device, pinned: Collection[str]) -> Division:
    verdicts = node_choice.ask(device, sized, pinned)
    partitions = [sized.cut(nodes) for nodes in node_choice.runs(sized, verdicts)]
    for partition in partitions:
        partition.graph.prune()
    return Division(
        sized.graph, partitions, node_choice.report(sized, verdicts, device), sized.sizes
    )


def offline(graph: Graph, types: Sequence[TensorType] | None, device: Device) -> Division:
    """A third-party model as one partition. Its types are the file's: nothing can infer them."""
    (node,) = graph.nodes
    if list(node.inputs[:-1]) != graph.inputs or not set(graph.outputs) <= set(node.outputs):
        raise ModelError(f"{node} must read the model's inputs and give its outputs")
    for value in (*graph.inputs, *node.outputs):
        if value.type is None or not value.type.is_known:
            raise ModelError(f"the third-party model's tensor {quoted(value.name)} has no shape")
    if list(types or ()) != [value.type for value in graph.inputs]:
        raise DeviceError("a third-party model has the shapes that it was converted with")
    partition = Partition(
        [node], Graph(graph.inputs, node.outputs, [node]), graph.inputs, node.outputs
    )
    return Division(graph, [partition], [Placement(node.name, node.op.primitive, device.name)], {})


def as_in_file(compiled: Graph, source: Graph) -> Graph:
    """The steps that observers are told of: the partitions, and the file's own other nodes."""
    left = {node.name for node in compiled.nodes}
    nodes = [node for node in source.nodes if node.name in left]
    calls = [node for node in compiled.nodes if isinstance(node.op, DeviceCall)]
    return Graph(source.inputs, source.outputs, nodes + calls)
