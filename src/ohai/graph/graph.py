"""A graph of nodes, with the indexes that make each edit cost only what it touches."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from ohai.errors import ModelError
from ohai.graph.node import Node, Value
from ohai.graph.operator import Operator
from ohai.graph.types import DType, Format, Shape, TensorType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Graph:
    """Inputs, outputs and the nodes between them.

    The graph of a whole model also holds the `subgraphs` that its control flow calls: a
    `sub_graph_index` of k means `subgraphs[k - 1]`.
    """

    def __init__(
        self,
        inputs: Iterable[Value] = (),
        outputs: Iterable[Value] = (),
        nodes: Iterable[Node] = (),
        name: str = "",
    ) -> None:
        self.name = name
        self.inputs = list(inputs)
        self.outputs = list(outputs)
        self.subgraphs: list[Graph] = []
        self._positions: dict[Node, int] = {}
        self._producers: dict[Value, Node] = {}
        self._users: dict[Value, dict[Node, None]] = {}
        self._next_position = 0
        self._order: tuple[Node, ...] | None = None
        self._fixed_outputs: set[Value] | None = None
        for node in nodes:
            self.insert(node)

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The nodes in the order they were inserted, except that producers come first."""
        if self._order is None:
            self._order = self._sorted(sorted(self._positions, key=self._positions.__getitem__))
        return self._order

    @property
    def parts(self) -> tuple[Graph, ...]:
        """This graph and its subgraphs, each at its `sub_graph_index`."""
        return self, *self.subgraphs

    def __contains__(self, node: Node) -> bool:
        return node in self._positions

    def producer(self, value: Value) -> Node | None:
        return self._producers.get(value)

    def users(self, value: Value) -> list[Node]:
        return list(self._users.get(value, ()))

    def sole_user(self, value: Value) -> Node | None:
        """The only node that reads `value`, unless the graph also returns it."""
        users = self._users.get(value, ())
        return next(iter(users)) if len(users) == 1 and not self.returns(value) else None

    def is_used(self, value: Value) -> bool:
        return bool(self._users.get(value)) or self.returns(value)

    def returns(self, value: Value) -> bool:
        return value in (self._fixed_outputs or self.outputs)

    @contextlib.contextmanager
    def fixed_outputs(self) -> Iterator[None]:
        """While the outputs stay as they are, no edit or question costs more for their number."""
        self._fixed_outputs = set(self.outputs)
        try:
            yield
        finally:
            self._fixed_outputs = None

    def stored_bytes(self) -> int:
        """Of the constants and variables, with those of the subgraphs."""
        values = {value for part in self.parts for value in part._users}
        return sum(v.data.nbytes for v in values.union(self.outputs) if v.data is not None)

    def values(self) -> list[Value]:
        """Every value, in order of first use."""
        mentioned = (value for node in self.nodes for value in node.inputs + node.outputs)
        return list(dict.fromkeys([*self.inputs, *mentioned, *self.outputs]))

    def ancestors(self, values: Iterable[Value]) -> tuple[Node, ...]:
        """The nodes that `values` depend on, in the graph's order."""
        needed = set(self._sorted(self._producers_of(values)))
        return tuple(node for node in self.nodes if node in needed)

    def copy(self) -> Graph:
        """A graph with nodes and values of its own, so that no edit changes this one.

        Only read-only arrays, such as a file's weights, are shared.
        """
        stored = (value.data for part in self.parts for value in part.values())
        shared = {
            id(data): data for data in stored if data is not None and not data.flags.writeable
        }
        return copy.deepcopy(self, shared)

    def shallow_copy(self) -> Graph:
        """The same nodes and values, for a pass that adds and replaces them and edits none."""
        copied = Graph(self.inputs, self.outputs, self.nodes, self.name)
        copied.subgraphs = [subgraph.shallow_copy() for subgraph in self.subgraphs]
        return copied

    def input(
        self, name: str, shape: Shape, dtype: DType | str = "float32", format: Format = Format.NHWC
    ) -> Value:
        self.inputs.append(Value(name, TensorType(np.dtype(dtype), tuple(shape)), format=format))
        return self.inputs[-1]

    @staticmethod
    def constant(data: ArrayLike, dtype: DType | str | None = None, name: str = "") -> Value:
        return Value(name, data=np.asarray(data, dtype, order="C"))

    def add(self, op: Operator, *inputs: Value, name: str = "") -> Value:
        """Apply an operator that has one output."""
        return self.add_node(op, inputs, 1, name).outputs[0]

    def add_node(self, op: Operator, inputs: Iterable[Value], outputs: int, name: str = "") -> Node:
        name = name or f"{op.primitive}-op{self._next_position}"
        results = [Value(f"{name}:{index}" if index else name) for index in range(outputs)]
        return self.insert(Node(op, inputs, results, name))

    def insert(self, node: Node) -> Node:
        """Add `node`. It takes the place of any node that produced one of its outputs."""
        position = self._next_position
        self._next_position += 1
        for value in node.outputs:
            if previous := self._producers.get(value):
                position = self._positions[previous]
                self.remove(previous)
        self._positions[node] = position
        for value in node.outputs:
            self._producers[value] = node
        for value in node.inputs:
            self._users.setdefault(value, {})[node] = None
        self._order = None
        return node

    def remove(self, node: Node) -> None:
        del self._positions[node]
        for value in node.outputs:
            self._producers.pop(value, None)
        for value in set(node.inputs):
            del self._users[value][node]
            if not self._users[value]:
                del self._users[value]
        self._order = None

    def substitute(self, replacements: Mapping[Value, Value]) -> None:
        """Wherever a key is read or returned, use its replacement instead."""
        for user in dict.fromkeys(user for old in replacements for user in self.users(old)):
            self.insert(user.replace(inputs=[replacements.get(v, v) for v in user.inputs]))
        if self._fixed_outputs is None:
            self.outputs = [replacements.get(value, value) for value in self.outputs]

    def prune(self) -> None:
        """Drop the nodes on which no output and no side effect depends."""
        effects = [node for node in self._positions if node.has_effects]
        needed = set(self._sorted([*self._producers_of(self.outputs), *effects]))
        for node in [node for node in self._positions if node not in needed]:
            self.remove(node)

    def _producers_of(self, values: Iterable[Value]) -> Iterator[Node]:
        return (self._producers[value] for value in values if value in self._producers)

    def _sorted(self, roots: Iterable[Node]) -> tuple[Node, ...]:
        """`roots` and their ancestors, depth first; a loop, because graphs outgrow the stack."""
        done: dict[Node, None] = {}
        for root in roots:
            path = {} if root in done else {root: self._producers_of(root.inputs)}
            while path:
                node = next(reversed(path))
                parent = next((p for p in path[node] if p not in done), None)
                if parent is None:
                    path.popitem()
                    done[node] = None
                elif parent in path:
                    raise ModelError(f"{parent} depends on its own result")
                else:
                    path[parent] = self._producers_of(parent.inputs)
        return tuple(done)
