"""Loading numpy and the engine inside someone else's process."""

from __future__ import annotations

import _thread
import contextlib
import contextvars
import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

from ohai.capi.native import front

_T = TypeVar("_T")

# Whether the interpreter is the library's own. A host's is not ours to tune.
is_embedded = False

# A child forked half-way through another thread's import could never finish it.
_import_lock = _thread.RLock()  # type: ignore[attr-defined,unused-ignore]
os.register_at_fork(
    before=_import_lock.acquire,
    after_in_parent=_import_lock.release,
    after_in_child=_import_lock.release,
)


def call(work: Callable[[], _T]) -> _T:
    """Do work that may import modules, for which a small thread stack has no room."""

    def excused() -> _T:
        front.excuse_allocations(True)  # Compiled modules lose track of some of what they set up.
        try:
            return work()
        finally:
            front.excuse_allocations(False)

    modules = len(sys.modules)
    try:
        return _on_new_thread(excused) if front.stack_is_small() else excused()
    finally:
        if len(sys.modules) > modules:
            front.guard_exit()


def imported(load: Callable[[], _T]) -> _T:
    """What `load` gives, which imports a module that needs numpy."""

    def guarded() -> _T:
        with importing():
            return load()

    return call(guarded)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Around the import of a module that needs numpy."""
    with _import_lock:
        if not is_embedded or "numpy" in sys.modules:
            yield
            return
        gc.disable()  # Imports make many objects and no garbage.
        try:
            _import_numpy_without_workers()
            yield
        finally:
            gc.freeze()
            gc.enable()


def _import_numpy_without_workers() -> None:
    """OpenBLAS starts a spinning thread for each CPU that the importing thread may use."""
    cpus = os.sched_getaffinity(0)
    with contextlib.suppress(OSError):  # A sandbox may forbid it.
        os.sched_setaffinity(0, {_current_cpu(cpus)})
    try:
        import numpy  # noqa: F401
    finally:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cpus)


def _current_cpu(allowed: set[int]) -> int:
    """Staying put keeps processes that start together from queueing for one CPU."""
    cpu: int = front.current_cpu()
    return cpu if cpu in allowed else min(allowed)


def _on_new_thread(work: Callable[[], _T]) -> _T:
    results: list[_T] = []
    errors: list[BaseException] = []
    running = _thread.allocate_lock()

    def run() -> None:
        try:
            results.append(work())
        except BaseException as error:
            errors.append(error)
        finally:
            running.release()

    running.acquire()
    _thread.start_new_thread(contextvars.copy_context().run, (run,))
    running.acquire()
    if errors:
        raise errors.pop()
    return results.pop()
