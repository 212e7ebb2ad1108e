"""Places a plan's intermediate tensors in one block, reusing the memory of those that are dead."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from ohai._kernels import ffi, lib
from ohai.cpu.planning.fragments import Fragment
from ohai.errors import LimitError
from ohai.graph import Array


class Layout(NamedTuple):
    """Where each slot lies, and the bytes that it may use."""

    slots: Array
    offsets: Array
    sizes: Array
    arena_bytes: int


class Arena:
    """When each slot's memory is taken and given back, which no size has a say in.

    Each of the `candidates` that some step touches has the block of one of the `owners`: its own,
    or that of an input which its kernel overwrites.
    """

    def __init__(self, fragments: Sequence[Fragment], candidates: Container[int]) -> None:
        last_use = {slot: at for at, fragment in enumerate(fragments) for slot in fragment.touched}
        self.owners: list[int] = []
        blocks: dict[int, int] = {}
        live: dict[int, int] = {}
        events = []
        for at, fragment in enumerate(fragments):
            for slot in fragment.touched:
                if slot in blocks or slot not in candidates:
                    continue
                donor = fragment.overwritable.get(slot, -1)
                if donor in live and last_use[donor] == at:
                    blocks[slot] = live[slot] = live.pop(donor)
                else:
                    blocks[slot] = live[slot] = len(self.owners)
                    events.append(len(self.owners))
                    self.owners.append(slot)
            ended = (slot for slot in fragment.touched if last_use[slot] == at and slot in live)
            events += [~live.pop(slot) for slot in ended]
        self._slots = np.array(list(blocks), np.intp)
        self._blocks = np.array(list(blocks.values()), np.intp)
        self._events = ffi.new("int64_t[]", events)
        self._offsets = np.empty(len(self.owners), np.int64)
        self._room = ffi.new("int64_t[]", 2 * len(self.owners) + 2)

    def lay_out(self, sizes: Array) -> Layout:
        """`sizes` are those of the owners."""
        given, offsets = (ffi.from_buffer("int64_t[]", x) for x in (sizes, self._offsets))
        nbytes: int = lib.lay_out_arena(self._events, len(self._events), given, offsets, self._room)
        if nbytes < 0:
            raise LimitError("the tensors of a run would take more bytes than can be counted")
        return Layout(self._slots, self._offsets[self._blocks], sizes[self._blocks], nbytes)
