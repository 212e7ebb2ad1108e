"""Places a plan's intermediate tensors in one block, reusing the memory of those that are dead."""

from __future__ import annotations

import bisect
import math
from collections.abc import Mapping, Sequence

from ohai.cpu.fragments import Fragment
from ohai.cpu.memory import ALIGNMENT

# Past this many gaps that are too small, the block grows instead, which keeps the time linear.
_MOST_TRIES = 128


def lay_out(fragments: Sequence[Fragment], sizes: Mapping[int, int]) -> tuple[dict[int, int], int]:
    """The offset of each slot in `sizes` that some step touches, and the block's size."""
    last_use = {slot: fragment for fragment in fragments for slot in fragment.touched}
    offsets: dict[int, int] = {}
    held: dict[int, int] = {}  # Live slots, and where their memory ends.
    gaps = _Gaps()
    for fragment in fragments:
        for slot in fragment.touched:
            if slot in offsets or slot not in sizes:
                continue
            donor = fragment.overwritable.get(slot, -1)
            if donor in held and last_use[donor] is fragment:
                offsets[slot], held[slot] = offsets[donor], held.pop(donor)
            else:
                offsets[slot], held[slot] = gaps.take(sizes[slot])
        for slot in fragment.touched:
            if last_use[slot] is fragment and slot in held:
                gaps.give(offsets[slot], held.pop(slot))
    return offsets, gaps.peak


class _Gaps:
    """Free ranges in order. Taking the lowest that fits keeps reusing what the cache holds."""

    def __init__(self) -> None:
        self._starts: list[int] = [0]
        self._ends: list[float] = [math.inf]
        self.peak = 0

    def take(self, nbytes: int) -> tuple[int, int]:
        nbytes += -nbytes % ALIGNMENT
        index = 0
        while self._ends[index] - self._starts[index] < nbytes:
            index = index + 1 if index < _MOST_TRIES else len(self._starts) - 1
        start = self._starts[index]
        self._starts[index] = end = start + nbytes
        if end == self._ends[index]:
            del self._starts[index], self._ends[index]
        self.peak = max(self.peak, end)
        return start, end

    def give(self, start: int, end: float) -> None:
        if start == end:
            return
        index = bisect.bisect(self._starts, start)
        if self._starts[index] == end:
            del self._starts[index]
            end = self._ends.pop(index)
        if index and self._ends[index - 1] == start:
            self._ends[index - 1] = end
        else:
            self._starts.insert(index, start)
            self._ends.insert(index, end)
