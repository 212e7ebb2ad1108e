"""Shape inference that is redone only where its inputs have changed.

A network repeats its layers, so a node that is asked what another was just asked takes that
node's answer.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from ohai.graph import NeedsData, Node, Operand, Operator, TensorType, Value
from ohai.graph.evaluation import checked_type
from ohai.shapes.inference import Folder, stored_operands

# Known data up to this size is compared by value, and larger data by identity.
_COMPARED_BYTES = 1024


class Inference(NamedTuple):
    """Shared by the nodes of one plan that have equal operators and operands."""

    operand_keys: list[Hashable]
    operands: list[Operand]
    result_keys: list[Hashable]
    results: list[Operand]

    @property
    def is_folded(self) -> bool:
        return bool(self.results) and self.results[0].data is not None


class Inferences:
    def __init__(self) -> None:
        self.known: dict[Value, Operand] = {}
        self.of: dict[Node, Inference] = {}
        self._keys: dict[Value, Hashable] = {}
        self._operator_keys: dict[Node, Hashable] = {}
        self._inputs: set[Value] = set()

    def update(self, inputs: Mapping[Value, TensorType], nodes: Iterable[Node]) -> list[Node]:
        """Infer `nodes` in order, and give those before the first that needs a run's data."""
        for value in self._inputs - inputs.keys():  # A tensor list has taken its place.
            del self.known[value], self._keys[value]
        self._inputs = set()
        for value, given in inputs.items():
            self._learn(value, Operand(given.dtype, checked_type(given).shape))
            self._inputs.add(value)
        folder, answers, inferred = Folder(), dict[Hashable, Inference](), []
        for node in nodes:
            if node not in self.of:
                self.add_stored(node.inputs)
            keys = list(map(self._keys.get, node.inputs))
            if node not in self.of or self.of[node].operand_keys != keys:
                if None in keys:  # It reads a tensor list or a closure.
                    break
                try:
                    self._infer(node, keys, folder, answers)
                except NeedsData:
                    break
            inferred.append(node)
        return inferred

    def add_stored(self, values: Iterable[Value]) -> None:
        for value, operand in stored_operands(v for v in values if v not in self.known).items():
            self._learn(value, operand)

    def _learn(self, value: Value, operand: Operand) -> None:
        self.known[value], self._keys[value] = operand, _operand_key(operand)

    def _infer(
        self, node: Node, keys: list[Hashable], folder: Folder, answers: dict[Hashable, Inference]
    ) -> None:
        if node not in self._operator_keys:
            self._operator_keys[node] = _operator_key(node.op), len(node.outputs)
        question = self._operator_keys[node], *keys
        answer = answers.get(question)
        if answer is None:
            operands = [self.known[value] for value in node.inputs]
            results = folder.results(node, operands)
            answer = Inference(keys, operands, list(map(_operand_key, results)), results)
            answers[question] = answer
        self.of[node] = answer
        self.known.update(zip(node.outputs, answer.results, strict=True))
        self._keys.update(zip(node.outputs, answer.result_keys, strict=True))


def _operand_key(operand: Operand) -> Hashable:
    data = operand.data
    if data is None:
        return operand.dtype, operand.shape
    # An inference holds its operands, so no other array can come to have this id meanwhile.
    return operand.dtype, operand.shape, data.tobytes() if is_compared(operand) else id(data)


def is_compared(operand: Operand) -> bool:
    return operand.data is not None and operand.data.nbytes <= _COMPARED_BYTES


def _operator_key(op: Operator) -> Hashable:
    if not op.pure:
        return op
    attributes = vars(op).items()
    parts = tuple((k, _operator_key(v) if isinstance(v, Operator) else v) for k, v in attributes)
    try:
        hash(parts)
    except TypeError:
        return op
    kind: type = type(op)  # To mypy, a `type[Operator]` is not hashable.
    return kind, parts
