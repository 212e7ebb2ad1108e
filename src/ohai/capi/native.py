"""The cffi module, the C front's services, and moving values across."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ohai._capi import ffi as ffi
from ohai._capi import lib as lib
from ohai.errors import InputError

# A cffi object: a pointer, an array or a struct.
CData = Any

# Filled in when the library starts. See native/front/shared.h.
front: CData = ffi.new("Front *")


def address_of(pointer: CData) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def can_read(items: CData, count: int) -> bool:
    """Whether reading `count` items at a pointer that a caller gave is free of faults."""
    size = count * ffi.sizeof(ffi.typeof(items).item)
    return size < 1 << 48 and bool(front.is_readable(items, size))


def require_readable(items: CData, count: int, what: str) -> None:
    """Only the last is probed: that catches a wild count, such as a failed `ftell`, at no cost."""
    is_wild = count >= 1 << 48
    if is_wild or (count and not can_read(items + (count - 1), 1)):
        raise InputError(f"{what} is given a size of {count}, but there is not that much to read")


def read_items(items: CData, count: int, what: str) -> Any:
    """A list of `count` items, or bytes if they are `char`s."""
    require_readable(items, count, what)
    return ffi.unpack(items, count)


def malloc_array(item_type: str, items: Sequence[object]) -> CData:
    """A copy that the caller may `free`. Never NULL, even for no items."""
    array = ffi.cast(f"{item_type} *", lib.malloc(max(len(items), 1) * ffi.sizeof(item_type)))
    if not array:
        raise MemoryError
    array[0 : len(items)] = items
    return array


def malloc_string(text: bytes) -> CData:
    return malloc_array("char", text + b"\0")
