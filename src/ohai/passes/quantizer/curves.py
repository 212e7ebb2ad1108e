"""Float nodes that are a function of one int8 tensor, such as SiLU or a spelled-out hard swish.

A phone has no int8 kernel for most, so the file has them between casts. When it is loaded they
become one table of 256. So they are not rounded on the way, and their result is as good as int8.
"""

from __future__ import annotations

from collections.abc import Container

from ohai.graph import Graph, Node, Value
from ohai.passes.rewrites.tables import is_pointwise


class Curves:
    """`int8` holds the tensors that are computed in int8, and may grow."""

    def __init__(self, graph: Graph, int8: Container[Value]) -> None:
        self._graph = graph
        self._int8 = int8
        self._sources: dict[Value, Value] = {}

    def __contains__(self, value: Value) -> bool:
        return value in self._sources

    def is_part(self, node: Node) -> bool:
        """Whether it belongs to a curve of several nodes."""
        source = self._source(node)
        if source is None:
            return False
        known = {source, *node.outputs}
        later = (_arguments(user) for user in self._graph.users(node.outputs[0]))
        return any(value in self for value in node.inputs) or any(a and a <= known for a in later)

    def extend(self, node: Node) -> None:
        """Notes a node that stays float."""
        if (source := self._source(node)) is not None:
            self._sources[node.outputs[0]] = source

    def _source(self, node: Node) -> Value | None:
        sources = {self._sources.get(value, value) for value in _arguments(node)}
        source = sources.pop() if len(sources) == 1 else None
        return source if source is not None and source in self._int8 else None


def _arguments(node: Node) -> set[Value]:
    """Its inputs that are not single numbers. None at all, unless it works element by element."""
    if not is_pointwise(node.op) or len(node.outputs) != 1:
        return set()
    return {value for value in node.inputs if value.constant is None or value.constant.size != 1}
