"""Aligned blocks for weights and working memory."""

from __future__ import annotations

import contextlib
import mmap
from typing import Any

import numpy as np

from ohai._kernels import ffi
from ohai.errors import InputError
from ohai.graph import Array
from ohai.support.integers import divide_up

ALIGNMENT = 64
# From this size a block is mapped, so that freeing it returns it to the system at once.
MAPPED_FROM = 128 << 10
_HUGE_PAGE = 2 << 20


def aligned_size(nbytes: int, alignment: int = ALIGNMENT) -> int:
    return divide_up(nbytes, alignment) * alignment


def address(array: Array) -> int:
    """Of a dense array."""
    return int(ffi.cast("uintptr_t", ffi.from_buffer(array)))


def dense(array: Array) -> Array:
    """`array` as kernels take it: in order, and aligned for its type."""
    flags = array.flags
    return array if flags.c_contiguous and flags.aligned else np.array(array, order="C")


def aligned_part(memory: Array, nbytes: int, alignment: int = ALIGNMENT) -> Array:
    """`nbytes` of a byte array that is at least `alignment - 1` longer."""
    start = -address(memory) % alignment
    return memory[start : start + nbytes]


def size_for(nbytes: int) -> int:
    """What a caller must supply, at any alignment, for `nbytes` that are aligned."""
    return nbytes + ALIGNMENT


def as_bytes(memory: Any, what: str) -> Array:
    """A caller's array, bytearray or other buffer as an array of bytes, in place."""
    try:
        view = memoryview(memory)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a buffer, not {type(memory).__name__}") from None
    if view.readonly or not view.c_contiguous or "O" in view.format:
        raise InputError(f"{what} must be one writable piece of memory")
    return np.frombuffer(view, np.uint8)


def mapped(nbytes: int) -> mmap.mmap:
    """Zeroed pages outside the heap."""
    try:
        return mmap.mmap(-1, nbytes, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError):
        raise MemoryError(f"cannot allocate {nbytes} bytes") from None


def allocate(nbytes: int) -> Array:
    """Uninitialised, aligned bytes."""
    if nbytes < MAPPED_FROM:
        return aligned_part(np.empty(nbytes + ALIGNMENT, np.uint8), nbytes)
    alignment = _HUGE_PAGE if nbytes >= _HUGE_PAGE else ALIGNMENT
    pages = mapped(nbytes + alignment)
    block = np.frombuffer(pages, np.uint8)
    if alignment == _HUGE_PAGE:
        # Only whole huge pages, or the last would add up to 2 MiB that the block never uses.
        with contextlib.suppress(OSError):  # A hint, which some kernels do not know.
            pages.madvise(mmap.MADV_HUGEPAGE, -address(block) % alignment, nbytes & -alignment)
    return aligned_part(block, nbytes, alignment)
