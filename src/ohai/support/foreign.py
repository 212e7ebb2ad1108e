"""Calling other libraries inside someone else's process, which they must leave as it is."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from ohai.support.locks import Lock

_NO_REPORTS = "ORT_DISABLE_TELEMETRY"
_ROOMY_STACK, _NEW_STACK = 512 << 10, 8 << 20
# Blocking these would keep the host's crash handlers from running.
_FAULTS = {signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGSEGV, signal.SIGSYS}
_ThreadAttributes = ctypes.c_long * 16  # At least a pthread_attr_t.
_ThreadBody = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)

_libc = ctypes.CDLL(None)
_libc.malloc.restype = _libc.pthread_self.restype = ctypes.c_void_p
_this_thread = threading.local()
_lock = Lock()


def import_onnxruntime() -> Any:
    """Without its usage reporting, which only a variable stops before the first report."""
    import numpy  # noqa: F401  # Its import changes the environment, so it comes first.

    with _lock:
        is_settled = "onnxruntime" in sys.modules or _NO_REPORTS in os.environ
        with contextlib.nullcontext() if is_settled else _showing(_NO_REPORTS, "1"):
            import onnxruntime
    onnxruntime.disable_telemetry_events()
    return onnxruntime


def aborts_on_throw() -> bool:
    """AddressSanitizer looks for the C++ runtime only as the program starts."""
    return hasattr(_libc, "__asan_init") and not hasattr(_libc, "__gxx_personality_v0")


@contextlib.contextmanager
def sparing_sanitizers() -> Iterator[None]:
    """While oneTBB loads its parts. It would use RTLD_DEEPBIND, for which a sanitizer aborts."""
    is_sanitized = hasattr(_libc, "__sanitizer_print_stack_trace")
    with (
        _lock,
        _showing("TBB_ENABLE_SANITIZERS", "1") if is_sanitized else contextlib.nullcontext(),
    ):
        yield


@contextlib.contextmanager
def signals_blocked() -> Iterator[None]:
    """Threads that start meanwhile inherit this, and so never take one of the host's signals."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _FAULTS)
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def call_with_room(work: Callable[[], None]) -> None:
    """On a temporary thread, if this one's stack is too small for another library's frames."""
    if not _stack_is_small():
        work()
        return
    errors: list[BaseException] = []

    def run(_: object) -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)

    # Not `threading`, whose stack size is one setting for the process, and the host's.
    attributes, thread, body = _ThreadAttributes(), ctypes.c_void_p(), _ThreadBody(run)
    _libc.pthread_attr_init(attributes)
    _libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_NEW_STACK))
    with signals_blocked():
        failure = _libc.pthread_create(ctypes.byref(thread), attributes, body, None)
        failure = failure or _libc.pthread_join(thread, None)
    _libc.pthread_attr_destroy(attributes)
    if failure:
        raise OSError(failure, f"cannot start a thread: {os.strerror(failure)}")
    if errors:
        raise errors.pop()


def _stack_is_small() -> bool:
    """The C library, where it is loaded, knows what is left, and knows of coroutines."""
    native = sys.modules.get("ohai.capi.native")
    if native is not None and native.front.stack_is_small:
        return bool(native.front.stack_is_small())
    if not hasattr(_this_thread, "stack"):
        attributes, _this_thread.stack = _ThreadAttributes(), ctypes.c_size_t(_ROOMY_STACK)
        if not _libc.pthread_getattr_np(ctypes.c_void_p(_libc.pthread_self()), attributes):
            _libc.pthread_attr_getstacksize(attributes, ctypes.byref(_this_thread.stack))
            _libc.pthread_attr_destroy(attributes)
    return bool(_this_thread.stack.value < _ROOMY_STACK)


@contextlib.contextmanager
def _showing(name: str, value: str) -> Iterator[None]:
    """`getenv` finds the variable meanwhile. `setenv` would free a list that others may be reading.

    The process gets a copy of its list with one more entry in front, and then steps past that.
    """
    variable = f"{name}={value}".encode()
    environ, word = ctypes.c_void_p.in_dll(_libc, "environ"), ctypes.sizeof(ctypes.c_void_p)
    present = ctypes.cast(environ, ctypes.POINTER(ctypes.c_void_p)) or [None]
    entries = list(itertools.takewhile(bool, map(present.__getitem__, itertools.count())))
    size = word * (len(entries) + 2)
    start = _libc.malloc(ctypes.c_size_t(size + len(variable) + 1))  # Never freed.
    if not start:
        raise MemoryError
    ctypes.memmove(start + size, variable, len(variable) + 1)
    (ctypes.c_void_p * (len(entries) + 2)).from_address(start)[:] = [start + size, *entries, None]
    environ.value = start
    try:
        yield
    finally:
        if environ.value == start:
            environ.value = start + word
        else:  # Someone has set another meanwhile, and copied this one along.
            os.unsetenv(name)
