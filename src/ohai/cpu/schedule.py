"""A graph's nodes in order, and how long each value must live."""

from __future__ import annotations

from collections.abc import Collection

from ohai.graph import Graph, Value, dtypes


class Schedule:
    def __init__(self, graph: Graph) -> None:
        self.inputs = graph.inputs
        self.outputs = graph.outputs
        self.nodes = graph.nodes
        self.last_use = {value: at for at, node in enumerate(self.nodes) for value in node.inputs}
        self.last_use.update((value, len(self.nodes)) for value in graph.outputs)
        self._computed = {value for node in self.nodes for value in node.outputs}

    def is_live(self, value: Value, position: int) -> bool:
        """Whether the node at `position`, a later one or the graph's caller reads `value`."""
        return self.last_use.get(value, -1) >= position

    def is_whole(self, start: int, end: int, tensors: Collection[Value]) -> bool:
        """Whether a plan of those nodes, given `tensors`, can deliver the graph's outputs."""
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
        return [value for value in results if self.is_live(value, end)]
