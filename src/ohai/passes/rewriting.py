"""The driver of local rewrites, and the questions that they ask of a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

from ohai.errors import Error
from ohai.graph import Array, Graph, NeedsData, Node, Operand, Operator, Value, dtypes
from ohai.graph.evaluation import infer
from ohai.ops.fused import own_activation
from ohai.ops.reshaping import Identity
from ohai.passes.folding import derived_allowance
from ohai.passes.targets import CPU, Target
from ohai.shapes.inference import stored_operand

_Op = TypeVar("_Op", bound=Operator)

# Giving a node another input costs as much as it has inputs.
_MOST_REWIRED_INPUTS = 64


class Made(tuple[_Op, tuple[Value, ...]]):
    """The operator and the inputs behind a value."""

    @property
    def op(self) -> _Op:
        return self[0]

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self[1]


class Site:
    """A graph being rewritten, and the types that its values were first planned with or declare.

    A rewrite must hold for every shape. It may rely on a data type or a rank, and may look at
    the dimensions only to judge whether it is worth making. One that serves files too leaves the
    form of its result to `target`.
    """

    def __init__(self, graph: Graph, known: dict[Value, Operand], target: Target = CPU) -> None:
        self.graph = graph
        self.target = target
        self._known = known
        self.allowance = derived_allowance(graph) // 2  # With it all spent, the build would fail.
        # If so the first shape says nothing of the next, and a rewrite should expect large ones.
        self.sizes_vary = any(v.type and -1 in v.type.shape[1:] for v in graph.inputs)

    def charge(self, inputs: Sequence[Value]) -> None:
        """For a node that is about to be added. Many layers may each scale one shared weight."""
        new = (value.data for value in inputs if not self.graph.is_used(value))
        self.allowance -= sum(data.nbytes for data in new if data is not None)

    def operand(self, value: Value) -> Operand | None:
        return self._known.get(value) or stored_operand(value)

    def rank(self, value: Value) -> int | None:
        operand = self.operand(value)
        # A file declares this shape for a tensor of unknown rank too.
        return None if operand is None or operand.shape == (-1,) else operand.rank

    def is_float(self, value: Value) -> bool:
        operand = self.operand(value)
        return operand is not None and operand.dtype == dtypes.FLOAT32

    def made_by(self, value: Value, *kinds: type[_Op]) -> Made[_Op] | None:
        """What computes `value`, if its operator is of such a kind, with no activation."""
        node = self.graph.producer(value)
        if node is None or not isinstance(node.op, kinds) or node.outputs[0] is not value:
            return None
        if node.op.primitive != "Activation" and own_activation(node.op):
            return None
        return Made((node.op, node.inputs))

    def private_producer(self, value: Value, user: Node) -> Node | None:
        """The node that computes `value` and nothing else, if only `user` reads it, and once."""
        node = self.graph.producer(value)
        if node is None or self.graph.sole_user(value) is not user or user.inputs.count(value) > 1:
            return None
        return node if len(node.outputs) == 1 else None

    def scalar(self, value: Value, beside: Value) -> float | None:
        """The number in a float constant that leaves the shape of `beside` as it is."""
        data = value.constant
        if data is None or data.size != 1 or data.dtype != dtypes.FLOAT32:
            return None
        return float(data.item()) if data.ndim <= (self.rank(beside) or 0) else None

    def add(self, op: Operator, *inputs: Value, name: str = "") -> Value:
        self.charge(inputs)
        node = self.graph.add_node(op, inputs, 1, name)
        operands = [operand for value in inputs if (operand := self.operand(value)) is not None]
        if len(operands) == len(inputs):
            try:
                (result,) = infer(node, operands)
            except (NeedsData, Error):
                return node.outputs[0]
            self._known[node.outputs[0]] = Operand(result.dtype, result.shape)
        return node.outputs[0]

    def add_beside(self, changed: Node) -> Value:
        """Add a node that was made of one in the graph, with a new result of the same type."""
        (old,) = changed.outputs
        new = old.replace()
        if old in self._known:
            self._known[new] = Operand(self._known[old].dtype, self._known[old].shape)
        self.charge(changed.inputs)
        self.graph.insert(changed.replace(outputs=[new]))
        return new


def float_constant(value: Value) -> Array | None:
    data = value.constant
    return data if data is not None and data.dtype == dtypes.FLOAT32 else None


# Gives a node to put in this one's place, or a value to use for its result, or None.
Rewrite = Callable[[Site, Node], "Node | Value | None"]


def rewrite_all(site: Site, rewrites: Sequence[Rewrite]) -> None:
    """One pass in order. Each node is rewritten until no rewrite applies to it."""
    graph = site.graph
    with graph.fixed_outputs():
        for result in [node.outputs[0] for node in graph.nodes if node.outputs]:
            while site.allowance > 0 and (node := graph.producer(result)):
                offers = (rewrite(site, node) for rewrite in rewrites)
                replacement = next(filter(None, offers), None)
                if replacement is None or not _replace(site, node, replacement):
                    break


def _replace(site: Site, node: Node, replacement: Node | Value) -> bool:
    """False if there is nothing left to rewrite here."""
    graph, result = site.graph, node.outputs[0]
    if isinstance(replacement, Node):
        site.charge(replacement.inputs)
        graph.insert(replacement)
    elif _can_rewire(graph, result):
        graph.substitute({result: replacement})
    elif site.target.has_identity:
        graph.insert(Node(Identity(), [replacement], [result], node.name))
    _drop_unused(graph, [*node.inputs, *node.outputs])
    return isinstance(replacement, Node)


def _can_rewire(graph: Graph, value: Value) -> bool:
    is_cheap = all(len(user.inputs) <= _MOST_REWIRED_INPUTS for user in graph.users(value))
    return is_cheap and not graph.returns(value)


def _drop_unused(graph: Graph, candidates: list[Value]) -> None:
    """At once, because a dead reader would hide that a value has only one real one."""
    while candidates:
        node = graph.producer(candidates.pop())
        if node and not node.has_effects and not any(map(graph.is_used, node.outputs)):
            graph.remove(node)
            candidates += node.inputs
