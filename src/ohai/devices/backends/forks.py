"""A forked child has a back end's objects, but none of the threads that they wait for."""

from __future__ import annotations

import contextlib
import ctypes
import os
import weakref
from collections.abc import Iterator

from ohai.devices.errors import DeviceLostError
from ohai.support.foreign import signals_blocked


class Library:
    """What a process knows of its own use of a back end, and of its parent's."""

    def __init__(self, name: str, shares_threads: bool) -> None:
        """With `shares_threads`, its first model starts threads that all later ones need."""
        self._name, self._shares_threads = name, shares_threads
        self._objects: weakref.WeakSet[object] = weakref.WeakSet()
        self._starting: set[object] = set()
        self._has_started = self._is_lost = False
        self.forks = 0
        os.register_at_fork(after_in_child=self._forked)

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Around any call that may start threads, or take a lock of the whole library's."""
        self.require_usable()
        call = object()
        self._has_started = True
        try:
            self._starting.add(call)
            with signals_blocked():
                yield
        finally:
            self._starting.discard(call)

    def owns(self, holder: object) -> None:
        """A child never destroys `holder`'s attributes, because that would join the threads."""
        self._objects.add(holder)

    def require_usable(self) -> None:
        if self._is_lost:
            raise DeviceLostError(
                f"{self._name} was in use when this process was forked, and its threads are gone; "
                "fork before building a model on it"
            )

    def _forked(self) -> None:
        self.forks += 1
        self._is_lost |= bool(self._starting) or (self._shares_threads and self._has_started)
        for holder in self._objects:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(dict(vars(holder))))
