"""A lock that survives Ctrl-C, and that a forked child can use."""

from __future__ import annotations

import _thread
import os
import weakref

_all: weakref.WeakSet[Lock] = weakref.WeakSet()


class Lock(_thread.RLock):  # type: ignore[misc]
    """A re-entrant lock. If another thread holds it at a fork, the child finds it free.

    `with` must reach the methods that are written in C: Ctrl-C can strike inside one written in
    Python, between taking the lock and entering the block.
    """

    def __init__(self) -> None:
        _all.add(self)

    def free_in_child(self) -> None:
        if self.acquire(blocking=False):
            self.release()
        else:
            self._at_fork_reinit()  # type: ignore[attr-defined]


def _after_fork() -> None:
    for lock in _all:
        lock.free_in_child()


os.register_at_fork(after_in_child=_after_fork)
