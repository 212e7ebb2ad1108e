"""The working memory of one instance: its own, or a caller's."""

from __future__ import annotations

from collections import deque

from ohai.cpu.memory.blocks import ALIGNMENT, aligned_part, allocate, as_bytes, size_for
from ohai.errors import InputError
from ohai.graph import Array
from ohai.support import log

# Own memory is kept while one of the last few shapes needed this part of it. Much more than that
# is given up at once.
_LEAST_USE = 0.5
_SHAPES_REMEMBERED = 16
_MOST_IDLE_BYTES = 64 << 20


class Workspace:
    def __init__(self) -> None:
        self._memory = allocate(0)
        self._lent_bytes: int | None = None
        self._needs = deque([0], _SHAPES_REMEMBERED)

    @property
    def nbytes(self) -> int:
        return size_for(self._memory.nbytes)

    def lend(self, memory: Array, needed: int) -> None:
        memory = as_bytes(memory, "a workspace")
        if memory.nbytes < size_for(needed):
            raise InputError(_too_small(memory.nbytes, needed))
        self._memory = aligned_part(memory, memory.nbytes - ALIGNMENT)
        self._lent_bytes = memory.nbytes

    def take_back(self) -> None:
        if self._lent_bytes is not None:
            self._memory, self._lent_bytes = allocate(0), None

    def at_least(self, nbytes: int) -> Array:
        if nbytes > self._needs[-1]:
            self._needs[-1] = nbytes
        if nbytes > self._memory.nbytes:
            self._memory = allocate(nbytes)
            if self._lent_bytes is not None:
                log.warning(f"{_too_small(self._lent_bytes, nbytes)}; using the model's own memory")
                self._lent_bytes = None
        return self._memory

    def fit(self, nbytes: int) -> None:
        """Make room for a new plan, and give up own memory that is far more than it needs."""
        self._needs.append(nbytes)
        held = self._memory.nbytes
        wanted = nbytes if held - nbytes > _MOST_IDLE_BYTES else max(self._needs)
        if self._lent_bytes is None and wanted < held * _LEAST_USE:
            self._memory = allocate(wanted)
        self.at_least(nbytes)


def _too_small(given: int, needed: int) -> str:
    return f"the workspace has {given} bytes, and the model needs {size_for(needed)}"
