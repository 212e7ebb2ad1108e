"""The steps for one set of input shapes, ready to run."""

from __future__ import annotations

import bisect
import time
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ohai import limits
from ohai._kernels import lib
from ohai.cpu import timing
from ohai.cpu.machine import NativeCall, Runner
from ohai.cpu.memory.blocks import address
from ohai.cpu.planning.arena import Layout
from ohai.cpu.planning.assembly import Boundary
from ohai.cpu.planning.fragments import Fragment
from ohai.cpu.planning.tables import Tables
from ohai.cpu.steps.views import View
from ohai.cpu.weights import Stored
from ohai.errors import RunError
from ohai.graph import Array, Node, TensorType
from ohai.graph.evaluation import evaluate, evaluate_into
from ohai.ops.control import Repeat
from ohai.sizes import Symbol
from ohai.sizes.tracing import value_at


class Outline(NamedTuple):
    """What all the plans of one template share. The fragments' views may hold symbols."""

    boundary: Boundary
    fragments: Sequence[Fragment]
    ends: Sequence[int]  # The position after each fragment's steps.
    pauses: Sequence[int]  # The fragments that run in Python.
    tables: Tables


class Filling(NamedTuple):
    """What the sizes decide, apart from the steps' words."""

    sizes: Sequence[float]  # Of the template's variables.
    known: dict[Any, Any]  # The value of each symbol that Python reads.
    output_types: list[TensorType]
    layout: Layout
    memory_bytes: int  # The arena, and then each thread's scratch.
    buffer_bytes: int  # The caller's inputs and outputs.


class Plan:
    """Computes `outputs` from `inputs` by running a graph's nodes up to position `end`."""

    def __init__(self, outline: Outline, filling: Filling, runner: Runner) -> None:
        self.inputs, self.outputs, self.end, self.awaited = outline.boundary
        self._sizes, self._known = filling.sizes, filling.known
        self.output_types, self.layout = filling.output_types, filling.layout
        self.memory_bytes, self.buffer_bytes = filling.memory_bytes, filling.buffer_bytes
        self._outline = outline
        self._runner = runner
        self._tables: Mapping[int, Stored] | None = None
        self._memory: weakref.ref[Array] | None = None  # That to which the slots point.
        self._offsets: dict[int, int] = {}
        self._pauses = {
            outline.ends[at]: self._with_numbers(outline.fragments[at]) for at in outline.pauses
        }

    @property
    def fragments(self) -> list[Fragment]:
        """With their views at this plan's sizes."""
        return list(map(self._with_numbers, self._outline.fragments))

    @property
    def words(self) -> Array:
        return self._runner.code

    @property
    def words_by_fragment(self) -> list[Array]:
        return np.split(self.words, self._outline.ends)[:-1]

    @property
    def threads(self) -> int:
        return self._runner.machine.target.threads

    @property
    def python_nodes(self) -> list[Node]:
        return [fragment.node for fragment in self._pauses.values()]

    def native_call(self, memory: Array) -> NativeCall | None:
        if self._pauses:
            return None
        self._bind(memory)
        return self._runner.native_call(len(self.inputs), len(self.outputs))

    def run(self, memory: Array, buffers: Sequence[Array]) -> None:
        """`buffers` are the inputs and then the outputs: dense, aligned and not overlapping."""
        if timers := timing.current_timers():
            laps = timing.Laps(self._outline.ends)
            with timing.timed_by(()), self._runner.timed(laps):
                start = time.monotonic_ns()
                self.run(memory, buffers)
                laps.run_duration = time.monotonic_ns() - start
            for timer in timers:
                timer.plan_ran(self, laps)
            return
        self._bind(memory)
        runner, position = self._runner, 0
        runner.bind(lib.SLOT_FIRST_INPUT, buffers)
        while position < len(runner.code):
            position = runner.run(position)
            if position < 0:
                self._explain_failure(~position, memory, buffers)
            if fragment := self._pauses.get(position):
                inputs = self._arrays(fragment.inputs, memory, buffers)
                results = self._arrays(fragment.results, memory, buffers)
                evaluate_into(fragment.node, inputs, results)

    def _explain_failure(self, position: int, memory: Array, buffers: Sequence[Array]) -> NoReturn:
        """A kernel only says that it failed. The reference says why."""
        fragment = self._outline.fragments[bisect.bisect(self._outline.ends, position)]
        node = fragment.node
        if isinstance(node.op, Repeat):
            limits.call_count.check(
                self._runner.passes, "the number of calls between subgraphs in this run"
            )
        arrays = self._arrays(self._with_numbers(fragment).inputs, memory, buffers)
        evaluate(node, [x.copy() if i in node.op.writes else x for i, x in enumerate(arrays)])
        raise RunError(f"{node}: an index is out of range")

    def _bind(self, memory: Array) -> None:
        if self._memory is not None and self._memory() is memory:
            return
        self._memory = None
        base, addresses = address(memory), self._runner.addresses
        if self._tables is None:
            self._tables = self._outline.tables.bind(self._known, addresses)
        addresses[self.layout.slots] = self.layout.offsets + base
        addresses[lib.SLOT_SCRATCH] = base + self.layout.arena_bytes
        self._memory = weakref.ref(memory)

    def _with_numbers(self, fragment: Fragment) -> Fragment:
        def number(x: Any) -> Any:
            return value_at(x, self._sizes, self._known) if isinstance(x, Symbol) else x

        def filled(view: View) -> View:
            shape, strides = tuple(map(number, view.shape)), tuple(map(number, view.strides))
            return View(view.slot, view.dtype, shape, strides, number(view.offset))

        inputs, results = tuple(map(filled, fragment.inputs)), tuple(map(filled, fragment.results))
        return fragment._replace(inputs=inputs, results=results)

    def _arrays(
        self, views: Sequence[View], memory: Array, buffers: Sequence[Array]
    ) -> list[Array]:
        if not self._offsets:
            slots, offsets = self.layout.slots.tolist(), self.layout.offsets.tolist()
            self._offsets = dict(zip(slots, offsets, strict=True))
        arrays: list[Array] = []
        for slot, dtype, shape, strides, offset in views:
            if 0 in shape:
                arrays.append(np.empty(shape, dtype))
                continue
            if slot in self._offsets:
                owner = memory[self._offsets[slot] :]
            elif self._tables and slot in self._tables:
                owner = self._tables[slot].array
            else:
                owner = buffers[slot - lib.SLOT_FIRST_INPUT]
            steps = [stride * dtype.itemsize for stride in strides]
            arrays.append(np.ndarray(shape, dtype, owner, offset * dtype.itemsize, steps))
        return arrays
