"""Says which of a file's nodes each part of a plan stands for, and what it computes with."""

from __future__ import annotations

import weakref
from typing import NamedTuple

from ohai.cpu.planning.plan import Plan
from ohai.cpu.steps.code import kernels_in
from ohai.graph import Graph, Node, Operator, TensorType, Value
from ohai.ops.fused import Chain
from ohai.ops.reshaping import Reshaping

NUMPY = "numpy"


class Part(NamedTuple):
    name: str
    operator: str
    others: tuple[str, ...] = ()  # The file's further nodes whose work it does.
    kernels: tuple[str, ...] = ()
    flops: int = 0


class Attribution:
    """For the plans of one file's graph. It must be asked in the order in which nodes run.

    A rewritten node keeps the name of one node that it replaced, and the results of the last. It
    also answers for the nodes before those that nothing else has computed.
    """

    def __init__(self, source: Graph) -> None:
        self._producers: dict[Value, Node] = {}  # Without those of constants and sizes.
        for graph in source.parts:
            varying = {*graph.inputs, *(value for value in graph.values() if value.is_variable)}
            for node in graph.nodes:
                if not node.op.ignores_values and not varying.isdisjoint(node.inputs):
                    varying.update(node.outputs)
                    self._producers.update(dict.fromkeys(node.outputs, node))
        self._named = {node.name: node for node in self._producers.values()}
        self._claimed: set[Node] = set()
        self._others: dict[tuple[str, str], tuple[str, ...]] = {}
        self._parts: weakref.WeakKeyDictionary[Plan, list[Part]] = weakref.WeakKeyDictionary()

    def of_plan(self, plan: Plan) -> list[Part]:
        """One for each fragment."""
        if plan not in self._parts:
            parts = []
            for fragment, words in zip(plan.fragments, plan.words_by_fragment, strict=True):
                node = fragment.node
                inputs = [TensorType(view.dtype, view.shape) for view in fragment.inputs]
                results = [TensorType(view.dtype, view.shape) for view in fragment.results]
                kernels = [*kernels_in(words), *[NUMPY] * fragment.runs_in_python]
                work = node.op.flops(inputs, results[0]) if inputs and results else 0
                parts.append(self.of_node(node)._replace(kernels=tuple(kernels), flops=work))
            self._parts[plan] = parts
        return self._parts[plan]

    def of_node(self, node: Node) -> Part:
        key = node.name, _main_operator(node.op).primitive
        if key not in self._others:
            self._others[key] = self._claim(node)
        return Part(*key, self._others[key], (NUMPY,))

    def _claim(self, node: Node) -> tuple[str, ...]:
        waiting = [self._named.get(node.name), *map(self._producers.get, node.outputs)]
        found = []
        while waiting:
            if (other := waiting.pop()) and other not in self._claimed:
                self._claimed.add(other)
                waiting += map(self._producers.get, other.inputs)
                if other.name != node.name and not isinstance(other.op, Reshaping):
                    found.append(other.name)
        return tuple(reversed(found))


def _main_operator(op: Operator) -> Operator:
    """The operator that does most of the work of one that a rewrite made."""
    if isinstance(op, Chain):
        return _main_operator(op.links[0][0])
    return _main_operator(core) if (core := getattr(op, "core", None)) else op
