"""Control flow: runs graphs that call each other, in a loop and never on Python's stack."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ohai import limits
from ohai.cpu.stages import Stages, Values, read
from ohai.cpu.watching import Watch
from ohai.errors import ModelError, RunError
from ohai.graph import Node, TensorType
from ohai.graph.evaluation import evaluate
from ohai.ops.control import Call, Closure, describe

# Gives the stages of a subgraph, by its index, for arguments of these types.
Lookup = Callable[[int, Sequence[TensorType | None]], tuple[Stages, Watch | None]]


class _Frame:
    """One graph, part of the way through its nodes."""

    def __init__(self, lookup: Lookup, closure: Closure) -> None:
        arguments = closure.arguments
        types = [
            TensorType(x.dtype, x.shape) if isinstance(x, np.ndarray) else None for x in arguments
        ]
        self._stages, self._watch = lookup(closure.index, types)
        self._schedule = self._stages.schedule
        self._values: Values = dict(zip(self._schedule.inputs, arguments, strict=True))
        self._position = 0

    def run_to_call(self) -> tuple[Call, Closure] | None:
        """Run until a call, or else to the end."""
        nodes = self._schedule.nodes
        while self._position < len(nodes):
            node = nodes[self._position]
            if isinstance(node.op, Call):
                return node.op, _closure(node, read(self._values, node.inputs))
            if self._watch:
                self._watch.before(node, self._values)
            end = self._stages.advance(self._position, self._values)
            if end == self._position:
                results = evaluate(node, read(self._values, node.inputs))
                self._values.update(zip(node.outputs, results, strict=True))
                end += 1
            if self._watch:
                self._watch.after(node, self._values)
            self._move_to(end)
        return None

    def resume(self, results: Sequence[Any]) -> None:
        call = self._schedule.nodes[self._position]
        if len(results) != len(call.outputs):
            raise ModelError(f"{call} has {len(call.outputs)} outputs, and got {len(results)}")
        self._values.update(zip(call.outputs, results, strict=True))
        self._move_to(self._position + 1)

    def results(self) -> list[Any]:
        return read(self._values, self._schedule.outputs)

    def _move_to(self, position: int) -> None:
        for node in self._schedule.nodes[self._position : position]:
            for value in node.inputs + node.outputs:
                needed = self._watch is not None and self._watch.needs(value)
                if not (needed or self._schedule.is_live(value, position)):
                    self._values.pop(value, None)
        self._position = position


def run_calls(lookup: Lookup, inputs: Sequence[Any]) -> list[Any]:
    """The results of graph 0. A tail call replaces its caller, so a loop's memory is constant."""
    stack = [_Frame(lookup, Closure(0, inputs))]
    calls = 0
    while True:
        if call := stack[-1].run_to_call():
            op, closure = call
            calls += 1
            limits.call_count.check(calls, "the number of calls between subgraphs in this run")
            if op.is_tail_call:
                stack.pop()
            limits.call_depth.check(len(stack) + 1, "the depth of calls between subgraphs")
            stack.append(_Frame(lookup, closure))
            continue
        results = stack.pop().results()
        if not stack:
            return results
        stack[-1].resume(results)


def _closure(call: Node, inputs: Sequence[Any]) -> Closure:
    if len(inputs) != 1 or not isinstance(inputs[0], Closure):
        given = ", ".join(map(describe, inputs)) or "nothing"
        raise RunError(f"{call}: it takes one closure, and was given {given}")
    return inputs[0]
