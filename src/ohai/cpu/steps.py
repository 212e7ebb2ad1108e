"""Encodes kernel calls as the words that native/kernels/run/plan.h describes."""

from __future__ import annotations

import contextlib
import math
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ohai._kernels import lib
from ohai.cpu.kernels import HEADER_WORDS, signature
from ohai.cpu.machine import Machine, Runner, Target
from ohai.cpu.memory import aligned_size, allocate
from ohai.cpu.views import View
from ohai.graph import Array, DType, Shape, dtypes
from ohai.support.integers import divide_up

_OFFSET_BITS: int = lib.OFFSET_BITS
# Handing out less than this many cycles of work costs more than it saves.
_LEAST_TASK_CYCLES = 5000
# Long work is cut finer, so that a quick thread can take over from a slow one.
_BALANCED_TASK_CYCLES = 100_000
_MOST_TASKS_PER_THREAD = 4
# Bands, phases and tasks multiply, and each step that they unroll to takes time to plan.
_MOST_UNROLLED_BYTES = 4 << 20
# Likewise the entries of one table of positions.
MOST_TABLE_ENTRIES = 1 << 20


class NotNative(Exception):
    """No kernel takes this form of the node, so its reference runs instead."""


class Steps:
    """A series of steps under construction."""

    def __init__(self, target: Target) -> None:
        self.isa = target.isa
        self.lanes = target.isa.lanes
        self.cache_bytes = target.cache_bytes
        self.threads = target.threads  # 1 inside a task.
        self.slots: set[int] = set()
        self.scratch_bytes = 0
        self.effort = 0  # The bytes of steps and tables made so far, kept or not.
        self.is_in_task = False
        self.is_in_loop = False
        self._chunks: list[bytes] = []
        self._scratch_used = 0

    @property
    def code(self) -> bytes:
        return b"".join(self._chunks)

    def emit(self, kernel: str, tasks: int, /, **arguments: Any) -> None:
        """A pointer is a View, and a struct or array a flat tuple. What is left out is zero."""
        if self.is_in_task and self.effort > _MOST_UNROLLED_BYTES:
            raise NotNative
        number, pointers, length, fields, layout = signature(kernel)
        words = [number, tasks, pointers, length] + [0] * length
        for name, value in arguments.items():
            position, count, is_pointer = fields[name]
            if count > 1:
                value = [self._pointer(view) for view in value] if is_pointer else value
                words[position : position + len(value)] = value
            else:
                words[position] = self._pointer(value) if is_pointer else value
        self._chunks.append(layout.pack(*words))
        self.effort += layout.size

    def task_count(self, cycles: float) -> int:
        """How many tasks that much work should be cut into."""
        affordable = int(cycles) // _LEAST_TASK_CYCLES
        if self.threads == 1 or affordable < self.threads:
            return max(1, min(affordable, self.threads))
        each = int(cycles) // (self.threads * _BALANCED_TASK_CYCLES)
        return min(max(each, 1), _MOST_TASKS_PER_THREAD) * self.threads

    def split(self, items: int, cycles_each: float, multiple: int = 1) -> tuple[int, int]:
        """The number of tasks, and the items that each takes."""
        share = divide_up(items, self.task_count(items * cycles_each))
        share = divide_up(share, multiple) * multiple
        return divide_up(items, share), share

    def scratch(self, shape: Shape, dtype: DType = dtypes.FLOAT32) -> View:
        """Memory of which each thread has its own. It lasts to the end of the enclosing scope."""
        start = self._scratch_used
        self._scratch_used += aligned_size(math.prod(shape) * dtype.itemsize)
        self.scratch_bytes = max(self.scratch_bytes, self._scratch_used)
        return View.whole(lib.SLOT_SCRATCH, dtype, shape)._replace(offset=start // dtype.itemsize)

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Scratch taken inside is free again afterwards."""
        used = self._scratch_used
        yield
        self._scratch_used = used

    def loop(self, count: int, body: Callable[[int], None], parallel: bool = False) -> None:
        """Repeat what `body(index)` emits, at a cost that does not grow with `count`.

        Passes may differ only in offsets, each by a fixed amount from one pass to the next.
        Parallel passes are tasks.
        """
        if count <= 1:
            for index in range(count):
                body(index)
            return
        was_in_loop, self.is_in_loop = self.is_in_loop, True
        passes = [self._nested(body, index, parallel) for index in (0, 1)]
        self.is_in_loop = was_in_loop
        if max(map(len, passes[0]), default=0) > 8 * lib.MOST_LOOP_WORDS:
            raise NotNative
        first, second = (np.frombuffer(b"".join(chunks), np.int64) for chunks in passes)
        kind = lib.STEP_PARALLEL_LOOP if parallel else lib.STEP_SERIAL_LOOP
        self._enclose(kind, count, first.tobytes() + (second - first).tobytes())

    def side_by_side(self, count: int, body: Callable[[int], None]) -> None:
        """Make what `body(index)` emits a task, for each index. They may differ in any way."""
        lanes = [b"".join(self._nested(body, index, True)) for index in range(count)]
        bounds = np.cumsum([0, *(len(lane) // 8 for lane in lanes)], dtype=np.int64)
        self._enclose(lib.STEP_LANES, count, bounds.tobytes() + b"".join(lanes))

    def _nested(self, body: Callable[[int], None], index: int, is_task: bool) -> list[bytes]:
        outer = self._chunks, self.threads, self.is_in_task
        self._chunks = []
        if is_task:
            self.threads, self.is_in_task = 1, True
        with self.scope():
            body(index)
        chunks = self._chunks
        self._chunks, self.threads, self.is_in_task = outer
        return chunks

    def _enclose(self, kind: int, tasks: int, code: bytes) -> None:
        self._chunks.append(struct.pack("4q", kind, tasks, 0, len(code) // 8) + code)

    def _pointer(self, view: View | None) -> int:
        if view is None:
            return 0
        self.slots.add(view.slot)
        return (view.slot << _OFFSET_BITS) + view.offset * view.dtype.itemsize


def renumbered(code: bytes, numbers: Mapping[int, int]) -> bytes:
    """The same steps, on other slots."""
    words = memoryview(bytearray(code)).cast("q")
    _renumber(words, 0, len(words), numbers)
    return words.tobytes()


def _renumber(words: memoryview, at: int, end: int, numbers: Mapping[int, int]) -> None:
    while at < end:
        kind, tasks, pointers, length = words[at : at + HEADER_WORDS]
        at += HEADER_WORDS
        if kind == lib.STEP_LANES:
            _renumber(words, at + tasks + 1, at + length, numbers)
        elif kind < 0:
            _renumber(words, at, at + length // 2, numbers)
        for position in range(at, at + pointers):
            slot = words[position] >> _OFFSET_BITS
            words[position] += (numbers.get(slot, slot) - slot) << _OFFSET_BITS
        at += length


def run_now(machine: Machine, arrays: Iterable[Array], emit: Callable[..., None]) -> None:
    """Run what `emit(steps, *views)` emits, on views of dense `arrays`."""
    arrays = list(arrays)
    steps = Steps(machine.target)
    slots = enumerate(arrays, lib.SLOT_FIRST_INPUT)
    emit(steps, *(View.whole(slot, array.dtype, array.shape) for slot, array in slots))
    scratch = allocate(steps.scratch_bytes * machine.target.threads)
    runner = Runner(machine, steps.code, lib.SLOT_FIRST_INPUT + len(arrays), steps.scratch_bytes)
    runner.bind(lib.SLOT_SCRATCH, [scratch, *arrays])
    runner.run()
