"""A model's working memory, from its device's allocator."""

from __future__ import annotations

import weakref

from ohai.cpu import Executor
from ohai.devices.allocator import Allocator, Description
from ohai.graph import Array, dtypes


class DeviceArena:
    """With it, the tensors between partitions and CPU nodes need no copies either.

    It ends with its model, which is when the allocator's free list is emptied.
    """

    def __init__(self, allocator: Allocator) -> None:
        self._allocator = allocator
        self._held: list[Array] = []
        weakref.finalize(self, _end, allocator, self._held).atexit = False

    def lend_to(self, executor: Executor) -> None:
        size = executor.workspace_size
        if not size:
            return
        if not self._held or self._held[0].size < size:
            _release(self._allocator, self._held)
            self._held.append(self._allocator.allocate(Description("arena", dtypes.UINT8, (size,))))
        executor.set_workspace(self._held[0])


def _release(allocator: Allocator, held: list[Array]) -> None:
    while held:
        allocator.release(held.pop().ctypes.data)


def _end(allocator: Allocator, held: list[Array]) -> None:
    _release(allocator, held)
    allocator.trim()
