"""Control flow: runs graphs that call each other, in a loop and never on Python's stack."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ohai import limits
from ohai.cpu.flow.callees import Callee, Types
from ohai.cpu.planning.stages import Values, read
from ohai.cpu.timing import outside_plans
from ohai.errors import ModelError, RunError
from ohai.graph import Array, Node, TensorType
from ohai.graph.evaluation import evaluate, running
from ohai.ops.control import Call, Closure, Repeat, describe, one_value
from ohai.ops.lists import ITEM_BYTES

# Gives the stages of a subgraph, by its index, for arguments of these types.
Lookup = Callable[[int, Types], Callee]


class _Frame:
    """One graph, part of the way through its nodes."""

    def __init__(
        self, callee: Callee, arguments: Sequence[Any], calls: Iterator[int], caller: _Frame | None
    ) -> None:
        self._stages, self._watch = callee
        self._calls = calls
        self._held_outside: dict[int, int] = caller._held() if caller else {}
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
                inputs = read(self._values, node.inputs)
                if isinstance(node.op, Repeat):
                    results = self._repeat(node, inputs)
                else:
                    results = outside_plans(node, evaluate, inputs)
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

    def _repeat(self, node: Node, inputs: Sequence[Any]) -> list[Any]:
        """A loop that no plan can hold, because its shapes change or depend on data."""
        op = node.op
        assert isinstance(op, Repeat)
        count, go, *arguments = inputs
        body, passes = Callee(self._stages.of_loop(op.body)), []
        with running(node):
            for _ in range(one_value(count, "iu", "the count")):
                if not one_value(go, "biuf", "the condition"):
                    break
                _count_call(self._calls)
                frame = _Frame(body, arguments, self._calls, self)
                frame.run_to_call()
                go, *results = frame.results()
                arguments[: op.states] = results[: op.states]
                if op.no_items:
                    passes.append(results[op.states :])
                    nbytes = len(passes) * sum(
                        ITEM_BYTES + np.asarray(x).nbytes for x in passes[-1]
                    )
                    limits.tensor_bytes.check(nbytes, "the byte size of a tensor list")
            return [*arguments[: op.states], *_stacks(passes, op.no_items)]

    def _move_to(self, position: int) -> None:
        self._values = {
            value: held
            for value, held in self._values.items()
            if self._schedule.is_live(value, position) or (self._watch and self._watch.needs(value))
        }
        self._position = position
        held = sum(self._held().values())
        limits.working_bytes.check(held, "the memory that a run holds", self._stages.allowance)

    def _held(self) -> dict[int, int]:
        """The bytes of each tensor and list that this frame and its callers keep, by its id."""
        values = list(self._values.values())
        values += [x for kept in values if isinstance(kept, Closure) for x in kept.arguments]
        return self._held_outside | {id(x): x.nbytes for x in values if not isinstance(x, Closure)}


def run_calls(lookup: Lookup, inputs: Sequence[Any]) -> list[Any]:
    """The results of graph 0. A tail call replaces its caller, so a loop's memory is constant."""
    calls, stack = itertools.count(1), list[_Frame]()

    def enter(closure: Closure) -> _Frame:
        arguments = closure.arguments
        types = [
            TensorType(x.dtype, x.shape) if isinstance(x, np.ndarray) else None for x in arguments
        ]
        return _Frame(lookup(closure.index, types), arguments, calls, stack[-1] if stack else None)

    stack.append(enter(Closure(0, inputs)))
    while True:
        if call := stack[-1].run_to_call():
            op, closure = call
            _count_call(calls)
            if op.is_tail_call:
                stack.pop()
            limits.call_depth.check(len(stack) + 1, "the depth of calls between subgraphs")
            stack.append(enter(closure))
            continue
        results = stack.pop().results()
        if not stack:
            return results
        stack[-1].resume(results)


def _count_call(calls: Iterator[int]) -> None:
    limits.call_count.check(next(calls), "the number of calls between subgraphs in this run")


def _stacks(passes: Sequence[Sequence[Array]], no_items: Sequence[TensorType]) -> list[Array]:
    if not passes:
        return [np.empty(stack.shape, stack.dtype) for stack in no_items]
    return [np.stack(items) for items in zip(*passes, strict=True)]


def _closure(call: Node, inputs: Sequence[Any]) -> Closure:
    if len(inputs) != 1 or not isinstance(inputs[0], Closure):
        given = ", ".join(map(describe, inputs)) or "nothing"
        raise RunError(f"{call}: it takes one closure, and was given {given}")
    return inputs[0]
