"""Shape inference for the planner, which asks each question once for all layers and all sizes."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from ohai.graph import NeedsData, Node, Operand, Value
from ohai.ops.control import Repeat
from ohai.passes.optimize import check_ranks
from ohai.shapes.arithmetic import has_values
from ohai.shapes.inference import Folder, stored_operands
from ohai.shapes.keys import operand_key, operator_key
from ohai.shapes.loops import body_inputs, faults_left_to_the_run, loop_results
from ohai.sizes.tracing import Variants


class Inference:
    """Shared by the nodes that have equal operators and operands. It hashes by identity."""

    __slots__ = ("body", "operands", "result_keys", "results")

    def __init__(
        self, operands: list[Operand], results: list[Operand], body: Inferred | None = None
    ) -> None:
        self.operands = operands
        self.results = results
        self.result_keys = list(map(operand_key, results))
        self.body = body  # Of a loop.

    @property
    def is_folded(self) -> bool:
        return bool(self.results) and has_values(self.results[0])


class Inferred(NamedTuple):
    """Some nodes, up to the first that needs a run's data: the values of `awaited`, if of one."""

    nodes: list[tuple[Node, Inference]]
    known: dict[Value, Operand]
    awaited: Value | None


class Inferences:
    def __init__(self, variants: Variants) -> None:
        self._variants = variants
        self._stored: dict[Value, Operand] = {}
        self._stored_keys: dict[Value, Hashable] = {}
        self._operator_keys: dict[Node, Hashable] = {}

    def infer(
        self, inputs: Mapping[Value, Operand], nodes: Iterable[Node], folder: Folder
    ) -> Inferred:
        known, keys = dict(inputs), {value: operand_key(x) for value, x in inputs.items()}
        inferred: list[tuple[Node, Inference]] = []
        for node in nodes:
            if node not in self._operator_keys:
                self._add_stored(node.inputs)
                self._operator_keys[node] = operator_key(node.op), len(node.outputs)
            asked = [keys.get(value) or self._stored_keys.get(value) for value in node.inputs]
            if None in asked:  # It reads a tensor list or a closure.
                break
            make = functools.partial(self._infer, node, known, folder)
            try:
                inference = self._variants.get((self._operator_keys[node], *asked), make)
            except NeedsData as need:
                awaited = (v for v in node.inputs if v in known and known[v] is need.operand)
                return Inferred(inferred, known, next(awaited, None))
            known.update(zip(node.outputs, inference.results, strict=True))
            keys.update(zip(node.outputs, inference.result_keys, strict=True))
            inferred.append((node, inference))
        return Inferred(inferred, known, None)

    def operand(self, value: Value, known: Mapping[Value, Operand]) -> Operand:
        if value not in known:
            self._add_stored([value])
        return known.get(value) or self._stored[value]

    def _add_stored(self, values: Iterable[Value]) -> None:
        for value, operand in stored_operands(v for v in values if v not in self._stored).items():
            self._stored_keys[value], self._stored[value] = operand_key(operand), operand

    def _infer(self, node: Node, known: Mapping[Value, Operand], folder: Folder) -> Inference:
        operands = [known.get(value) or self._stored[value] for value in node.inputs]
        if not isinstance(node.op, Repeat):
            return Inference(operands, folder.results(node, operands))
        graph = node.op.body
        with faults_left_to_the_run():
            body = self.infer(body_inputs(node.op, operands), graph.nodes, folder)
        check_ranks(graph, body.known)
        if len(body.nodes) < len(graph.nodes):
            raise NeedsData
        body.known.update(stored_operands(graph.outputs))
        return Inference(operands, loop_results(node.op, operands, body.known), body)
