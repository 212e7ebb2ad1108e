"""The steps for one set of input shapes, ready to run."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from ohai._kernels import lib
from ohai.cpu.arena import lay_out
from ohai.cpu.fragments import Fragment
from ohai.cpu.machine import Machine, NativeCall, Runner
from ohai.cpu.memory import address
from ohai.cpu.views import View
from ohai.cpu.weights import Stored
from ohai.errors import RunError
from ohai.graph import Array, Node, TensorType, Value
from ohai.graph.evaluation import evaluate, evaluate_into


class Plan:
    """Computes `outputs` from `inputs` by running a graph's nodes up to position `end`."""

    def __init__(
        self,
        machine: Machine,
        fragments: Sequence[Fragment],
        slot_count: int,
        stored: Mapping[int, Stored],
        sizes: Mapping[int, int],
        inputs: Sequence[Value],
        outputs: Sequence[tuple[Value, TensorType]],
        end: int,
    ) -> None:
        self.inputs = inputs
        self.outputs = [value for value, _ in outputs]
        self.output_types = [result for _, result in outputs]
        self.end = end
        self.fragments = fragments
        self._stored = stored
        self._offsets, self._arena_bytes = lay_out(fragments, sizes)
        scratch_bytes = max((fragment.scratch_bytes for fragment in fragments), default=0)
        self.memory_bytes = self._arena_bytes + scratch_bytes * machine.target.threads
        codes = [fragment.code for fragment in fragments]
        self._ends = [size // 8 for size in itertools.accumulate(map(len, codes))]
        self._pauses = [at for at, fragment in enumerate(fragments) if fragment.runs_in_python]
        self._runner = Runner(machine, b"".join(codes), slot_count, scratch_bytes)
        self._base: int | None = None

    @property
    def python_nodes(self) -> list[Node]:
        return [self.fragments[index].node for index in self._pauses]

    def native_call(self, memory: Array) -> NativeCall | None:
        if self._pauses:
            return None
        self._bind(memory)
        return self._runner.native_call(len(self.inputs), len(self.outputs))

    def run(self, memory: Array, buffers: Sequence[Array]) -> None:
        """`buffers` are the inputs and then the outputs: dense, aligned and not overlapping."""
        self._bind(memory)
        self._runner.bind(lib.SLOT_FIRST_INPUT, buffers)
        position = 0
        for index in self._pauses:
            self._run_native(position, self._ends[index], memory, buffers)
            position, fragment = self._ends[index], self.fragments[index]
            inputs = self._arrays(fragment.inputs, memory, buffers)
            evaluate_into(fragment.node, inputs, self._arrays(fragment.results, memory, buffers))
        self._run_native(position, None, memory, buffers)

    def _run_native(
        self, begin: int, end: int | None, memory: Array, buffers: Sequence[Array]
    ) -> None:
        failed = self._runner.run(begin, end)
        if failed is not None:
            # A kernel only says that an index was bad. The reference says which, and why.
            fragment = self.fragments[bisect.bisect(self._ends, failed)]
            arrays = self._arrays(fragment.inputs, memory, buffers)
            writes = fragment.node.op.writes
            evaluate(fragment.node, [a.copy() if i in writes else a for i, a in enumerate(arrays)])
            raise RunError(f"{fragment.node}: an index is out of range")

    def _bind(self, memory: Array) -> None:
        base, addresses = address(memory), self._runner.addresses
        if base == self._base:
            return
        if self._base is None:
            addresses[list(self._stored)] = [stored.address for stored in self._stored.values()]
        addresses[list(self._offsets)] = [base + offset for offset in self._offsets.values()]
        addresses[lib.SLOT_SCRATCH] = base + self._arena_bytes
        self._base = base

    def _arrays(
        self, views: Sequence[View], memory: Array, buffers: Sequence[Array]
    ) -> list[Array]:
        arrays: list[Array] = []
        for slot, dtype, shape, strides, offset in views:
            if 0 in shape:
                arrays.append(np.empty(shape, dtype))
                continue
            if slot in self._offsets:
                owner = memory[self._offsets[slot] :]
            elif slot in self._stored:
                owner = self._stored[slot].array
            else:
                owner = buffers[slot - lib.SLOT_FIRST_INPUT]
            steps = [stride * dtype.itemsize for stride in strides]
            arrays.append(np.ndarray(shape, dtype, owner, offset * dtype.itemsize, steps))
        return arrays
