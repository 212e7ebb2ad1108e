"""The buffers that tensors own, and the allocators that they come from."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ohai.capi.handles import Handled
from ohai.capi.native import address_of, ffi

if TYPE_CHECKING:
    from ohai.devices.allocator import Allocator as DeviceAllocator
    from ohai.graph import Array, Shape

_ALIGNMENT = 64


class Buffer:
    """Memory that is valid for as long as this object exists."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.address = address
        self.size = size
        self._owner = owner

    @staticmethod
    def zeroed(size: int) -> Buffer:
        block = ffi.new("char[]", min(size + _ALIGNMENT, 2**63 - 1))
        start = address_of(block)
        padding = -start % _ALIGNMENT
        return Buffer(start + padding, size, block)

    @staticmethod
    def of(array: Array) -> Buffer:
        return Buffer(array.ctypes.data, array.nbytes, array)

    def holds(self, address: int) -> bool:
        return self.address <= address < self.address + max(self.size, 1)


class _DeviceBuffer(Buffer):
    def __init__(self, array: Array, source: DeviceAllocator) -> None:
        super().__init__(array.ctypes.data, array.nbytes, array)
        self._source = source

    def __del__(self) -> None:
        self._source.release(self.address)


class Allocator(Handled):
    """The token for one device's memory. It is never ended."""

    noun = "allocator"

    def __init__(self, source: DeviceAllocator | None) -> None:
        super().__init__()
        self._source = source

    def allocate(self, size: int, name: bytes, data_type: int, shape: Shape, format: int) -> Buffer:
        """`size` bytes for the tensor that the other arguments describe."""
        if self._source is None:
            return Buffer.zeroed(size)
        from ohai.capi.infos import tensor_info

        info = tensor_info(name, data_type, shape, format)
        return _DeviceBuffer(self._source.allocate(info), self._source)


_allocators: dict[DeviceAllocator | None, Allocator] = {}


def allocator_for(source: DeviceAllocator | None) -> Allocator:
    """The one token for a device's allocator, or with None for the CPU's."""
    if source not in _allocators:
        _allocators.setdefault(source, Allocator(source))  # Another thread may have been first.
    return _allocators[source]


def empty_free_lists() -> None:
    for source in list(_allocators):
        if source is not None:
            source.trim()
