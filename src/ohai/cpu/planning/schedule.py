"""A graph's nodes in order, and how long each value must live."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ohai.graph import Graph, Node, Value, dtypes


class Schedule:
    """With `node_by_node`, each plan is of one node and delivers all its outputs, read or not."""

    def __init__(self, graph: Graph, node_by_node: bool) -> None:
        self.graph = graph
        self.node_by_node = node_by_node
        self.inputs = graph.inputs
        self.outputs = graph.outputs
        self.nodes = _writes_last(graph.nodes)
        self.last_use = {value: at for at, node in enumerate(self.nodes) for value in node.inputs}
        self.last_use.update((value, len(self.nodes)) for value in graph.outputs)
        self._computed = {value: node for node in self.nodes for value in node.outputs}

    def producer(self, value: Value) -> Node | None:
        return self._computed.get(value)

    def is_live(self, value: Value, position: int) -> bool:
        """Whether the node at `position`, a later one or the graph's caller reads `value`."""
        return self.last_use.get(value, -1) >= position

    def is_whole(self, start: int, end: int, tensors: Collection[Value]) -> bool:
        """Whether a plan of those nodes, given `tensors`, can deliver the graph's outputs."""
        if self.node_by_node:
            return False
        return (start, end) == (0, len(self.nodes)) and all(
            value in self._computed
            or value in tensors
            or (value.data is not None and value.data.dtype != dtypes.LIST)
            for value in self.outputs
        )

    def outputs_of(self, start: int, end: int, tensors: Collection[Value]) -> list[Value]:
        """What a plan of the nodes from `start` to `end` must deliver."""
        if self.is_whole(start, end, tensors):
            return self.outputs
        results = (value for node in self.nodes[start:end] for value in node.outputs)
        return [value for value in results if self.node_by_node or self.is_live(value, end)]


def _writes_last(nodes: Sequence[Node]) -> list[Node]:
    """Every read of a variable sees its value from before the run, wherever a rewrite put it."""
    early, late, tainted = [], [], set[Value]()
    for node in nodes:
        if node.op.writes or not tainted.isdisjoint(node.inputs):
            late.append(node)
            tainted.update(node.outputs)
        else:
            early.append(node)
    return early + late
