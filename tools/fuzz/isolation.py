"""Gives each tensor an allocation of exactly its size.

In the arena, the weight block or the file, a kernel that strays lands in a neighbour and no
sanitizer notices.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from unittest import mock

import cffi
import numpy as np

from ohai.cpu.machine import Machine, Runner
from ohai.cpu.memory.blocks import ALIGNMENT
from ohai.cpu.planning import template
from ohai.cpu.planning.arena import Layout
from ohai.cpu.planning.plan import Filling, Outline, Plan
from ohai.cpu.steps import encoding
from ohai.cpu.weights import Stored, WeightStore
from ohai.graph import Array

_ffi: Any = cffi.FFI()
_ffi.cdef("int posix_memalign(void **, size_t, size_t); void free(void *);")
_libc = _ffi.dlopen(None)


def isolate() -> None:
    """For the rest of the process."""
    for patch in (
        mock.patch.object(template, "Plan", _IsolatedPlan),
        mock.patch.object(encoding, "allocate", _allocate),
        mock.patch.object(WeightStore, "fill", _fill_apart),
        mock.patch.object(WeightStore, "constant", _constant_apart),
    ):
        patch.start()


def _allocate(nbytes: int) -> Array:
    pointer = _ffi.new("void **")
    if _libc.posix_memalign(pointer, ALIGNMENT, nbytes):
        raise MemoryError(f"cannot allocate {nbytes} bytes")
    return np.frombuffer(_ffi.buffer(_ffi.gc(pointer[0], _libc.free), nbytes), np.uint8)


class _IsolatedPlan(Plan):
    def __init__(self, outline: Outline, filling: Filling, runner: Runner) -> None:
        nothing = np.empty(0, np.intp)
        empty = Layout(nothing, nothing, nothing, 0)
        super().__init__(outline, filling._replace(layout=empty), runner)
        self._apart = filling.layout

    def run(self, memory: Array, buffers: Sequence[Array]) -> None:
        scratch = _allocate(self.memory_bytes - self._apart.arena_bytes)
        if self._tables is None:
            addresses = self._runner.addresses
            self._tables = tables = dict(self._outline.tables.bind(self._known, addresses))
            for slot, size in zip(self._apart.slots.tolist(), self._apart.sizes, strict=True):
                tables[slot] = Stored(_allocate(size))
                addresses[slot] = tables[slot].address
            for fragment in self.fragments:
                if fragment.touched:  # numpy refuses a view that leaves its slot.
                    self._arrays(fragment.inputs + fragment.results, scratch, buffers)
        super().run(scratch, buffers)


def _fill_apart(self: WeightStore, machine: Machine) -> None:
    for stored, nbytes, fill in self._pending:
        stored.hold(_allocate(nbytes))
        fill(machine, stored.array)
    self._pending.clear()


def _constant_apart(self: WeightStore, array: Array) -> Stored:
    """A writable array is a variable, or was allocated by itself."""
    return self.remember(
        [array], Stored, lambda: Stored(array if array.flags.writeable else array.copy())
    )
