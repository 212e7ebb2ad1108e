"""Holds off Python's cycle collector during work that makes many objects and little garbage.

Otherwise it walks the whole heap, the host's included, again and again: a sixth of a build's time.
"""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Iterator

_is_paused = False


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Where pauses overlap, the first one's end ends all. A host's own `gc.disable` stands."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    try:
        _is_paused = True
        gc.disable()
        yield
    finally:
        _resume()


def _resume() -> None:
    global _is_paused
    if _is_paused:
        gc.enable()
        _is_paused = False


os.register_at_fork(after_in_child=_resume)
