"""Encodes kernel calls as the words that native/kernels/run/plan.h describes."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ohai._kernels import lib
from ohai.cpu.kernels import HEADER_WORDS, signature
from ohai.cpu.machine import Machine, Runner, Target
from ohai.cpu.memory.blocks import aligned_size, allocate
from ohai.cpu.steps.code import OFFSET_BITS, Code, Patch, difference, joined
from ohai.cpu.steps.views import View
from ohai.graph import Array, DType, Shape, dtypes
from ohai.sizes import Size, Symbol, exceeds, has_symbols, larger, pick, smaller
from ohai.support.integers import divide_up

# Handing out less than this many cycles of work costs more than it saves.
_LEAST_TASK_CYCLES = 5000
# Long work is cut finer, so that a quick thread can take over from a slow one.
_BALANCED_TASK_CYCLES = 100_000
MOST_TASKS_PER_THREAD = 4
# Bands, phases and tasks multiply, and each step that they unroll to takes time to plan.
MOST_UNROLLED_BYTES = 4 << 20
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
        self.fp16 = target.fp16
        self.threads = target.threads  # 1 inside a task.
        self.slots: set[int] = set()
        self.scratch_bytes = 0
        self.effort = 0  # The bytes of steps and tables made so far, kept or not.
        self.is_in_task = False
        self.is_in_loop = False
        self._chunks: list[Code] = []
        self._scratch_used = 0

    @property
    def code(self) -> Code:
        return joined(self._chunks)

    def take_steps(self) -> tuple[Code, set[int]]:
        """The steps so far and the slots that they touch. The series starts again."""
        taken = self.code, self.slots
        self._chunks, self.slots = [], set()
        return taken

    def emit(self, kernel: str, tasks: int, /, **arguments: Any) -> None:
        """A pointer is a View, and a struct or array a flat tuple. What is left out is zero."""
        if self.is_in_task and self.effort > MOST_UNROLLED_BYTES:
            raise NotNative
        number, pointers, length, fields, layout = signature(kernel)
        words = [number, tasks, pointers, length] + [0] * length
        patches: list[Patch] = []
        for name, value in arguments.items():
            position, count, is_pointer = fields[name]
            if is_pointer:
                for at, view in enumerate(value if count > 1 else (value,), position):
                    words[at] = self._pointer(view, at, patches)
            elif count > 1:
                words[position : position + len(value)] = value
            else:
                words[position] = value
        if has_symbols(words):
            patches += _take_symbols(words, layout.format)
        self._chunks.append(Code(layout.pack(*words), patches))
        self.effort += layout.size

    def steer(self, kind: int, pointers: Sequence[View] = (), *numbers: int) -> None:
        """Emit one of the steps that pause or repeat a run."""
        patches: list[Patch] = []
        places = enumerate(pointers, HEADER_WORDS)
        arguments = [*(self._pointer(view, at, patches) for at, view in places), *numbers]
        data, others = Code.of([kind, 0, len(pointers), len(arguments), *arguments])
        self._chunks.append(Code(data, [*patches, *others]))

    def task_count(self, cycles: float) -> int:
        """How many tasks that much work should be cut into."""
        if self.threads == 1:
            return 1
        affordable = math.floor(cycles) // _LEAST_TASK_CYCLES
        each = math.floor(cycles) // (self.threads * _BALANCED_TASK_CYCLES)
        balanced = smaller(larger(each, 1), MOST_TASKS_PER_THREAD) * self.threads
        return pick(exceeds(self.threads, affordable), larger(affordable, 1), balanced)

    def split(self, items: int, cycles_each: float, multiple: int = 1) -> tuple[int, int]:
        """The number of tasks, and the items that each takes."""
        if self.threads == 1:
            return 1, items
        share = divide_up(items, self.task_count(items * cycles_each))
        share = divide_up(share, multiple) * multiple
        return divide_up(items, share), share

    def scratch(self, shape: Shape, dtype: DType = dtypes.FLOAT32) -> View:
        """Memory of which each thread has its own. It lasts to the end of the enclosing scope."""
        start = self._scratch_used
        self._scratch_used += aligned_size(math.prod(shape) * dtype.itemsize)
        self.scratch_bytes = larger(self.scratch_bytes, self._scratch_used)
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
            if count == 1:
                body(0)
            return
        was_in_loop, self.is_in_loop = self.is_in_loop, True
        first, slots = self._nested(body, 0, parallel), len(self.slots)
        second = self._nested(body, 1, parallel)
        self.is_in_loop = was_in_loop
        if len(self.slots) != slots:
            raise ValueError("the passes of a loop use different tensors")
        kind = lib.STEP_PARALLEL_LOOP if parallel else lib.STEP_SERIAL_LOOP
        self._enclose(kind, count, joined([first, difference(second, first)]))

    def side_by_side(self, count: int, body: Callable[[int], None]) -> None:
        """Make what `body(index)` emits a task, for each index. They may differ in any way."""
        lanes = [self._nested(body, index, True) for index in range(count)]
        bounds = list(itertools.accumulate((lane.words for lane in lanes), initial=0))
        self._enclose(lib.STEP_LANES, len(lanes), joined([Code.of(bounds), *lanes]))

    def _nested(self, body: Callable[[int], None], index: int, is_task: bool) -> Code:
        outer = self._chunks, self.threads, self.is_in_task
        self._chunks = []
        if is_task:
            self.threads, self.is_in_task = 1, True
        with self.scope():
            body(index)
        code = self.code
        self._chunks, self.threads, self.is_in_task = outer
        return code

    def _enclose(self, kind: int, tasks: int, code: Code) -> None:
        self._chunks += Code.of([kind, tasks, 0, code.words]), code

    def _pointer(self, view: View | None, position: int, patches: list[Patch]) -> int:
        """The slot stays in the word, where `renumbered` finds it."""
        if view is None:
            return 0
        self.slots.add(view.slot)
        offset = view.offset * view.dtype.itemsize
        if isinstance(offset, Size):
            patches.append((position, offset))
            return view.slot << OFFSET_BITS
        return (view.slot << OFFSET_BITS) + offset


def _take_symbols(words: list[Any], formats: str) -> list[Patch]:
    """Leaves zeros in their places."""
    patches = []
    for position, word in enumerate(words):
        if isinstance(word, Symbol):
            is_double = formats[position] == "d"
            if not (is_double or isinstance(word, Size)):
                raise TypeError("a kernel was given a real number for a whole one")
            patches.append((position, word.space.algebra.to_real(word) if is_double else word))
            words[position] = 0
    return patches


def run_now(machine: Machine, arrays: Iterable[Array], emit: Callable[..., None]) -> None:
    """Run what `emit(steps, *views)` emits, on views of dense `arrays`."""
    arrays = list(arrays)
    steps = Steps(machine.target)
    slots = enumerate(arrays, lib.SLOT_FIRST_INPUT)
    emit(steps, *(View.whole(slot, array.dtype, array.shape) for slot, array in slots))
    scratch = allocate(steps.scratch_bytes * machine.target.threads)
    runner = Runner(
        machine, steps.code.array, lib.SLOT_FIRST_INPUT + len(arrays), steps.scratch_bytes
    )
    runner.bind(lib.SLOT_SCRATCH, [scratch, *arrays])
    runner.run()
