"""The native side of a run: threads, and steps bound to memory."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ohai import limits
from ohai._kernels import ffi, lib
from ohai.cpu.kernels import InstructionSet
from ohai.cpu.timing import Laps
from ohai.graph import Array

_TYPICAL_CACHE_BYTES = 512 << 10


class Target(NamedTuple):
    """What a plan is made for."""

    isa: InstructionSet
    threads: int
    cache_bytes: int  # Each core's largest cache of its own.
    fp16: bool = False  # Whether weights may be rounded to float16.


class Machine:
    """A target and its threads. One thread at a time may run steps on it."""

    def __init__(
        self, isa: InstructionSet, threads: int, cpus: Sequence[int] = (), fp16: bool = False
    ) -> None:
        self.target = Target(isa, threads, core_cache_bytes(), fp16)
        pool = lib.pool_create(threads, list(cpus), len(cpus))
        if pool == ffi.NULL:
            raise MemoryError("no memory for a thread pool")
        self.pool = ffi.gc(pool, lib.pool_destroy)


class NativeCall(NamedTuple):
    """The addresses for `int function(void *state, void *const *inputs, void *const *outputs)`.

    The buffers must be of the current types and must not overlap. A result other than 0 means
    that the run failed: `CpuExecutor.run` on the same inputs raises the reason.
    """

    function: int
    state: int


class Runner:
    """Encoded steps, and the address of each slot that they name."""

    def __init__(self, machine: Machine, code: Array, slots: int, scratch_bytes: int) -> None:
        self.machine = machine
        self._code = ffi.from_buffer("int64_t[]", code)
        self._slots = ffi.new("char *[]", slots)
        self.addresses: Array = np.frombuffer(ffi.buffer(self._slots), np.int64)
        self._run = ffi.new("struct run *")
        self.code = code
        self._run.plan, self._run.words, self._run.slots = self._code, len(code), self._slots
        self._run.scratch_stride = scratch_bytes
        self._run.isa, self._run.pool = machine.target.isa.number, machine.pool

    def bind(self, first_slot: int, arrays: Sequence[Array]) -> None:
        """The caller keeps the arrays alive while steps run."""
        for slot, array in enumerate(arrays, first_slot):
            self._slots[slot] = ffi.from_buffer(array)

    @property
    def passes(self) -> int:
        """Of the model's own loops, in the last run."""
        return int(self._run.passes)

    def run(self, position: int = 0) -> int:
        """Gives the position to go on from, or the complement of that of a step which failed."""
        self._run.most_passes = min(limits.call_count.value, sys.maxsize)
        reached: int = lib.run_steps(self._run, position)
        return reached

    @contextlib.contextmanager
    def timed(self, laps: Laps) -> Iterator[None]:
        try:
            self._run.laps = laps.native
            yield
        finally:
            self._run.laps = ffi.NULL
            lib.laps_reach(laps.native, len(self.code))

    def native_call(self, inputs: int, outputs: int) -> NativeCall:
        self._run.inputs, self._run.outputs = inputs, outputs
        self._run.most_passes = min(limits.call_count.value, sys.maxsize)
        function = ffi.addressof(lib, "run_plan")
        return NativeCall(*(int(ffi.cast("uintptr_t", p)) for p in (function, self._run)))


@functools.cache
def core_cache_bytes() -> int:
    try:
        with open("/sys/devices/system/cpu/cpu0/cache/index2/size", "rb") as file:
            return min(max(int(file.read().rstrip(b"K\n")) << 10, 256 << 10), 2 << 20)
    except (OSError, ValueError):
        return _TYPICAL_CACHE_BYTES
