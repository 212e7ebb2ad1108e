"""Takes a graph apart from its results backwards, and gives up at the first surprise."""

from __future__ import annotations

from ohai.graph import Graph, Node, Operator, Value

# A class stands for any of its operators, and an operator for those with the same attributes.
Wanted = Operator | type[Operator]


class Mismatch(Exception):
    """The graph is not the one that was looked for."""


def require(condition: object) -> None:
    if not condition:
        raise Mismatch


def is_number(value: Value, number: bool | float, any_rank: bool = False) -> bool:
    """Whether this is a constant that holds just `number`, as a bool, integer or float likewise."""
    data = value.constant
    if data is None or data.size != 1 or (data.ndim and not any_rank):
        return False
    return type(data.item()) is type(number) and data.item() == number


class Reader:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def find(self, value: Value, wanted: Wanted) -> Node | None:
        """The node whose first result is `value`, if its operator is the one wanted."""
        node = self.graph.producer(value)
        if node is None or node.outputs[0] is not value or not node.inputs:
            return None
        return node if _matches(node.op, wanted) else None

    def node(self, value: Value, wanted: Wanted) -> Node:
        node = self.find(value, wanted)
        if node is None:
            raise Mismatch
        return node

    def inputs(self, value: Value, wanted: Wanted, count: int = 2) -> tuple[Value, ...]:
        inputs = self.node(value, wanted).inputs
        require(len(inputs) == count)
        return inputs


def _matches(op: Operator, wanted: Wanted) -> bool:
    if isinstance(wanted, type):
        return type(op) is wanted
    return type(op) is type(wanted) and op.attributes == wanted.attributes
