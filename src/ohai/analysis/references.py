"""What another model says that a tensor should hold."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ohai.analysis.tracing import Counter, Trace, to_real
from ohai.errors import InputError
from ohai.graph import Array, Graph, Node, Value


class Expected(NamedTuple):
    """The arrays that a tensor may equal. Unless `is_sure`, the pairing rests on a name alone."""

    candidates: list[Array]
    is_sure: bool = False


class Reference(Protocol):
    def tensor(self, node: Node, value: Value) -> Expected: ...

    def output(self, position: int, value: Value) -> list[Array]: ...


def positions(ours: Sequence[Value], theirs: Sequence[str], role: str) -> list[int]:
    """Where each of our inputs or outputs is among the reference's: by name, or else by order."""
    if all(value.name in theirs for value in ours) and len(set(theirs)) == len(theirs):
        return [theirs.index(value.name) for value in ours]
    if len(ours) != len(theirs):
        raise InputError(f"the model has {len(ours)} {role}, and the reference has {len(theirs)}")
    return list(range(len(ours)))


def in_their_order(
    ours: Sequence[Value], theirs: Sequence[str], arrays: Sequence[Array]
) -> list[Array]:
    if len(ours) != len(theirs):
        raise InputError(f"the model has {len(ours)} inputs, and the reference has {len(theirs)}")
    by_position = dict(zip(positions(ours, theirs, "inputs"), arrays, strict=True))
    return [by_position[index] for index in range(len(theirs))]


class MsReference:
    """Another `.ms` model. Tensors pair by their names and their nodes' names."""

    def __init__(
        self, reference: Graph, graph: Graph, inputs: Sequence[Array], progress: Counter
    ) -> None:
        names = [value.name for value in reference.inputs]
        trace = Trace(reference, in_their_order(graph.inputs, names, inputs), progress)
        names = [value.name for value in reference.outputs]
        self._outputs = [trace.outputs[at] for at in positions(graph.outputs, names, "outputs")]
        self._tensors: dict[str, list[tuple[Node, Array]]] = {}
        for node, _, outputs in trace.steps.values():
            for value, array in zip(node.outputs, outputs, strict=True):
                self._tensors.setdefault(_key(node, value), []).append(
                    (node, to_real(array, value))
                )

    def tensor(self, node: Node, value: Value) -> Expected:
        found = self._tensors.get(_key(node, value), [])
        is_twin = len(found) == 1 and _role(found[0][0]) == _role(node)
        return Expected([array for _, array in found], is_twin)

    def output(self, position: int, value: Value) -> list[Array]:
        return [self._outputs[position]]


class OwnReference:
    """The model itself, on the CPU."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def tensor(self, node: Node, value: Value) -> Expected:
        array = self._trace.steps[node].outputs[node.outputs.index(value)]
        return Expected([to_real(array, value)], is_sure=True)

    def output(self, position: int, value: Value) -> list[Array]:
        return [self._trace.outputs[position]]


def _key(node: Node, value: Value) -> str:
    return value.name or f"{node.name}:{node.outputs.index(value)}"


def _role(node: Node) -> tuple[object, ...]:
    return node.name, node.op.primitive, getattr(node.op, "activation_type", None), len(node.inputs)
