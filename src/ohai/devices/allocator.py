"""A device's memory: buffers with reference counts, and a free list."""

from __future__ import annotations

import math
from typing import NamedTuple, Protocol

import numpy as np

from ohai.errors import InputError
from ohai.graph import Array, DType, Format, Shape
from ohai.support.locks import Lock
from ohai.support.text import dims, quoted

_ALIGNMENT = 64
# A program that keeps changing its sizes must not pile up buffers that fit nothing.
_MOST_FREE_BUFFERS = 64


class Described(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> Shape: ...
    @property
    def format(self) -> Format: ...


class Description(NamedTuple):
    name: str
    dtype: DType
    shape: Shape
    format: Format = Format.NHWC


class _Buffer:
    def __init__(self, size: int) -> None:
        memory = np.zeros(size + _ALIGNMENT, np.uint8)
        # Cut from the far end, so that an empty buffer has an address of its own too.
        self.bytes = memory[-memory.ctypes.data % _ALIGNMENT :][:size]
        self.address = int(self.bytes.ctypes.data)
        self.holders = 0
        self.description: Described | None = None


class Allocator:
    """Buffers are known by address, as the C API's tensors know them. Any thread may call."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._live: dict[int, _Buffer] = {}
        self._free: list[_Buffer] = []

    def allocate(self, tensor: Described) -> Array:
        """A zeroed array with one holder. It stays allocated until `release`."""
        if min(tensor.shape, default=0) < 0:
            raise InputError(
                f"{quoted(tensor.name)} still has the shape {dims(tensor.shape)}; "
                "resize the model before allocating it"
            )
        size = math.prod(tensor.shape) * tensor.dtype.itemsize
        with self._lock:
            buffer = next((free for free in self._free if free.bytes.size == size), None)
            if buffer is None:
                buffer = _Buffer(size)
            else:
                self._free = [free for free in self._free if free is not buffer]
                buffer.bytes.fill(0)
            buffer.holders = 1
            buffer.description = Description(tensor.name, tensor.dtype, tensor.shape, tensor.format)
            self._live[buffer.address] = buffer
        return buffer.bytes.view(tensor.dtype).reshape(tensor.shape)

    def retain(self, address: int) -> int:
        """Add a holder. Gives the new count, or -1 for an unknown address."""
        return self._add_holders(address, 1)

    def release(self, address: int) -> int:
        """Drop a holder; without any, the buffer waits for a request of the same size."""
        return self._add_holders(address, -1)

    def count(self, address: int) -> int:
        return self._add_holders(address, 0)

    def describe(self, address: int) -> Described | None:
        """The tensor that the buffer was allocated for."""
        with self._lock:
            buffer = self._live.get(address)
            return buffer.description if buffer else None

    def owns(self, array: Array) -> bool:
        """Whether a dense array lies within one of the buffers in use."""
        start = array.ctypes.data
        with self._lock:
            exact = self._live.get(start)
            candidates = [exact] if exact else list(self._live.values())
        return any(0 <= start - b.address <= b.bytes.size - array.nbytes for b in candidates)

    @property
    def free_bytes(self) -> int:
        return sum(buffer.bytes.size for buffer in self._free)

    def trim(self) -> None:
        """Empty the free list."""
        with self._lock:
            self._free = []

    def _add_holders(self, address: int, change: int) -> int:
        with self._lock:
            buffer = self._live.get(address)
            if buffer is None:
                return -1
            buffer.holders += change
            if buffer.holders == 0:
                del self._live[address]
                self._free = [*self._free, buffer][-_MOST_FREE_BUFFERS:]
            return buffer.holders


_allocators: dict[str, Allocator] = {}


def allocator_of(device_name: str) -> Allocator:
    """The device's one allocator, which lasts as long as the process."""
    if device_name not in _allocators:
        _allocators.setdefault(device_name, Allocator())  # Of two racing threads, one wins.
    return _allocators[device_name]
