"""Deciding which nodes a device gets, and why the others stay on the CPU."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from ohai.devices.device import Device
from ohai.devices.errors import blaming
from ohai.devices.split.cutting import SizedGraph
from ohai.graph import Graph, Node, dtypes
from ohai.ops.quantization import Dequantize, Quantize

CPU = "CPU"

# Why each node stays on the CPU; None for a node on the device.
Verdicts = Mapping[Node, str | None]


class Placement(NamedTuple):
    """Where a node runs. `reason` says why it was left to the CPU, if it was."""

    node: str
    operator: str
    device: str = CPU
    reason: str = ""


def operator_name(node: Node) -> str:
    """As a file would have it."""
    return "QuantDTypeCast" if isinstance(node.op, Quantize | Dequantize) else node.op.primitive


def all_on_cpu(graph: Graph, reason: str = "") -> list[Placement]:
    nodes = (node for part in graph.parts for node in part.nodes)
    return [Placement(node.name, node.op.primitive, CPU, reason) for node in nodes]


def ask(device: Device, sized: SizedGraph, pinned: Collection[str]) -> Verdicts:
    """Combine the device's answers with the pins and with what no device can be given."""
    verdicts = {node: _obstacle(node, sized) for node in sized.nodes}
    offered = [
        node for node in sized.nodes if verdicts[node] is None and not sized.is_settled(node)
    ]
    graph = sized.cut(offered).graph
    with blaming(device.name, "answer the support query"):
        for node, refusal in zip(offered, device.refusals(graph), strict=True):
            verdicts[node] = None if refusal is None else str(refusal) or "the device refuses it"
    for node in sized.nodes:
        if node.name in pinned:
            verdicts[node] = "it is pinned to the CPU"
    # A conversion that a node needs goes with it, so that a partition never starts or ends with one
    # that belongs to the other side.
    for node in filter(sized.is_added, sized.nodes):
        served = (other for other in _neighbours(node, sized.graph) if not sized.is_added(other))
        verdicts[node] = verdicts[node] or next(filter(None, map(verdicts.get, served)), None)
    return verdicts


def runs(sized: SizedGraph, verdicts: Verdicts) -> list[Sequence[Node]]:
    """The longest runs of consecutive nodes that the device takes."""
    groups = itertools.groupby(sized.nodes, lambda node: verdicts[node] is None)
    taken = [list(nodes) for on_device, nodes in groups if on_device]
    return [nodes for nodes in taken if not all(map(sized.is_added, nodes))]


def report(sized: SizedGraph, verdicts: Verdicts, device: Device) -> list[Placement]:
    """The file's nodes, and any added conversion that the device refused."""
    reasons = {reason for node, reason in verdicts.items() if not sized.is_added(node)}
    return [
        Placement(node.name, operator_name(node), CPU if reason else device.name, reason or "")
        for node, reason in verdicts.items()
        if not sized.is_added(node) or (reason and reason not in reasons)
    ]


def _obstacle(node: Node, sized: SizedGraph) -> str | None:
    values = node.inputs + node.outputs
    if node.has_effects or any(value.is_variable for value in values):
        return "it has side effects or reads a variable"
    if any(value not in sized.known for value in values):
        return "its shapes depend on data"
    for value in values:
        if sized.known[value].dtype.kind not in "biuf":
            return f"devices take no {dtypes.name(sized.known[value].dtype)} data"
    return None


def _neighbours(node: Node, graph: Graph) -> list[Node]:
    producers = filter(None, map(graph.producer, node.inputs))
    return [*producers, *(user for value in node.outputs for user in graph.users(value))]
