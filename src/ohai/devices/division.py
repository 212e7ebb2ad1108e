"""A model at one set of input shapes, divided between a device and the CPU."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ohai import limits
from ohai.devices import placement
from ohai.devices.compiler import Compiler
from ohai.devices.device import Device, Executable
from ohai.devices.errors import blaming
from ohai.devices.partition import DeviceCall, Partition, SizedGraph
from ohai.devices.placement import Placement
from ohai.errors import DeviceError, ModelError
from ohai.graph import Graph, Node, TensorType, Value
from ohai.passes.normalize import Normalized
from ohai.support.text import quoted


class Division(NamedTuple):
    """The partitions of a model, before they are compiled."""

    graph: Graph
    partitions: Sequence[Partition]
    placement: Sequence[Placement]

    def compile(self, device: Device, compiler: Compiler) -> Graph:
        """The graph with one node in place of each partition."""
        needed = [partition for partition in self.partitions if partition.outputs]
        with blaming(device.name, "compile"):
            limits.partition_count.check(len(needed), "the number of partitions")
        executables = compiler.compile(needed)
        calls = {
            partition.nodes[0]: _call(partition, device, executable, number)
            for number, (partition, executable) in enumerate(zip(needed, executables, strict=True))
        }
        taken = {node for partition in self.partitions for node in partition.nodes}
        nodes = (calls.get(n, n) for n in self.graph.nodes if n in calls or n not in taken)
        graph = Normalized(self.graph.inputs, self.graph.outputs, nodes, self.graph.name)
        graph.prune()
        return graph

    @property
    def boundary(self) -> frozenset[Value]:
        return frozenset(v for part in self.partitions for v in (*part.inputs, *part.outputs))


def divide(sized: SizedGraph, device: Device, pinned: Collection[str]) -> Division:
    verdicts = placement.ask(device, sized, pinned)
    partitions = [sized.cut(nodes) for nodes in placement.runs(sized, verdicts)]
    for partition in partitions:
        partition.graph.prune()
    return Division(sized.graph, partitions, placement.report(sized, verdicts, device))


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
    return Division(graph, [partition], [Placement(node.name, node.op.primitive, device.name)])


def as_in_file(compiled: Graph, source: Graph) -> Graph:
    """The steps that observers are told of: the partitions, and the file's own other nodes."""
    left = {node.name for node in compiled.nodes}
    nodes = [node for node in source.nodes if node.name in left]
    calls = [node for node in compiled.nodes if isinstance(node.op, DeviceCall)]
    return Graph(source.inputs, source.outputs, nodes + calls)


def _call(partition: Partition, device: Device, executable: Executable, number: int) -> Node:
    op = DeviceCall(device=device, executable=executable, graph=partition.graph)
    return Node(op, partition.inputs, partition.outputs, f"{device.name}-partition{number}")
