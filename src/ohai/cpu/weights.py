"""Constants in the forms that kernels want, made once and shared by a model's instances."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from ohai import limits
from ohai.cpu.machine import Machine
from ohai.cpu.memory.blocks import (
    address,
    aligned_part,
    aligned_size,
    allocate,
    dense,
    size_for,
)
from ohai.cpu.timing import planning
from ohai.errors import InputError
from ohai.graph import Array
from ohai.support.locks import Lock

_T = TypeVar("_T")
Fill = Callable[[Machine, Array], None]


class Stored:
    """Memory with a fixed address. Packed weights have none until their store is filled."""

    __slots__ = ("address", "array")

    def __init__(self, array: Array | None = None) -> None:
        if array is not None:
            self.hold(array)

    def hold(self, array: Array) -> None:
        self.array = dense(array)
        self.address = address(self.array)


class WeightStore:
    """Planning only reserves packed weights; `fill` then lays them all out in one block.

    They lie in the order of their first use, so a layer's prefetch runs on into the next layer.
    That block is the start of `lent`, a caller's bytes, if they are given. A later plan that needs
    more gets what is left of them, or else a further block.
    """

    def __init__(self, lent: Array | None = None) -> None:
        self._lent = lent
        self._lent_used = 0
        self._lent_checksum = 0  # Of the part that is used.
        self._lock = Lock()
        self._remembered: dict[tuple[Hashable, ...], tuple[Sequence[object], Any]] = {}
        self._pending: list[tuple[Stored, int, Fill]] = []
        self.filled_bytes = 0
        self.allowance = 0  # What the model's own constants add to the limits.
        self._charged: dict[str, int] = {}

    @property
    def pending_bytes(self) -> int:
        return sum(aligned_size(nbytes) for _, nbytes, _ in self._pending)

    @property
    def block_bytes(self) -> int:
        """The size of a caller's block that would take all that is filled or reserved."""
        with self._lock:
            return size_for(self.filled_bytes + self.pending_bytes)

    def unpacked(self) -> list[Array]:
        """The constants that plans read as they are."""
        with self._lock:
            return [made.array for key, (_, made) in self._remembered.items() if key[0] is Stored]

    def remember(self, sources: Sequence[object], tag: Hashable, make: Callable[[], _T]) -> _T:
        """What `make` gave when first asked, with these very `sources` and an equal `tag`."""
        key = tag, *map(id, sources)
        with self._lock:
            if key not in self._remembered:
                self._remembered[key] = sources, make()  # Holding them keeps their ids theirs.
            result: _T = self._remembered[key][1]
            return result

    def constant(self, array: Array) -> Stored:
        def adopt() -> Stored:
            self._charge("folded", array.nbytes)
            return Stored(array)

        return self.remember([array], Stored, adopt)

    def packed(self, sources: Sequence[object], tag: Hashable, nbytes: int, fill: Fill) -> Stored:
        """Reserve `nbytes`, which `fill(machine, memory)` will write."""

        def reserve() -> Stored:
            self._charge("packed", nbytes)
            self._pending.append((Stored(), nbytes, fill))
            return self._pending[-1][0]

        return self.remember(sources, tag, reserve)

    def fill(self, machine: Machine) -> None:
        """Pack all that has been reserved since the last call."""
        with self._lock:
            if self._pending:
                self._fill_pending(machine)

    @planning
    def _fill_pending(self, machine: Machine) -> None:
        lent_part = self._next_lent_part(self.pending_bytes)
        block = allocate(self.pending_bytes) if lent_part is None else lent_part
        offset = 0
        for stored, nbytes, fill in self._pending:
            stored.hold(block[offset : offset + nbytes])
            fill(machine, stored.array)
            offset += aligned_size(nbytes)
        if lent_part is not None:
            self._lent_checksum = zlib.crc32(lent_part.data, self._lent_checksum)
            self._lent_used += offset
        self.filled_bytes += offset
        self._pending.clear()

    def was_overwritten(self, block: Array) -> bool:
        """Whether the caller's bytes have lost the weights. Nothing outside `block` is read."""
        with self._lock:
            if self._lent is None:
                return False
            used = aligned_part(self._lent, self._lent_used)
            start = address(used) - address(block)
            is_inside = 0 <= start <= block.nbytes - used.nbytes
            return is_inside and zlib.crc32(used.data) != self._lent_checksum

    def _charge(self, kind: str, nbytes: int) -> None:
        total = self._charged.get(kind, 0) + nbytes
        limits.derived_bytes.check(total, f"the byte size of the {kind} weights", self.allowance)
        self._charged[kind] = total

    def _next_lent_part(self, nbytes: int) -> Array | None:
        """None if the store must allocate them."""
        if self._lent is None:
            return None
        end = self._lent_used + nbytes
        if size_for(end) <= self._lent.nbytes:
            return aligned_part(self._lent, end)[self._lent_used :]
        if self.filled_bytes:
            return None
        raise InputError(
            f"the weight block has {self._lent.nbytes} bytes, and the model needs {size_for(end)}"
        )
