"""A tensor as the C API knows it. Each change is copied to its slot, where the getters read it."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from ohai.capi.boundary import forgive
from ohai.capi.handles import Handled
from ohai.capi.memory import Allocator, Buffer
from ohai.capi.native import CData, ffi, front, lib
from ohai.errors import InputError
from ohai.support.locks import Lock
from ohai.support.text import decode, dims, quoted

if TYPE_CHECKING:
    from ohai.graph import Array, Shape

# By data type: its name, and the bytes of an element.
_ELEMENTS: dict[int, tuple[str, int]] = {
    lib.OH_AI_DATATYPE_OBJECTTYPE_STRING: ("string", 1),
    lib.OH_AI_DATATYPE_NUMBERTYPE_BOOL: ("bool", 1),
    lib.OH_AI_DATATYPE_NUMBERTYPE_INT8: ("int8", 1),
    lib.OH_AI_DATATYPE_NUMBERTYPE_INT16: ("int16", 2),
    lib.OH_AI_DATATYPE_NUMBERTYPE_INT32: ("int32", 4),
    lib.OH_AI_DATATYPE_NUMBERTYPE_INT64: ("int64", 8),
    lib.OH_AI_DATATYPE_NUMBERTYPE_UINT8: ("uint8", 1),
    lib.OH_AI_DATATYPE_NUMBERTYPE_UINT16: ("uint16", 2),
    lib.OH_AI_DATATYPE_NUMBERTYPE_UINT32: ("uint32", 4),
    lib.OH_AI_DATATYPE_NUMBERTYPE_UINT64: ("uint64", 8),
    lib.OH_AI_DATATYPE_NUMBERTYPE_FLOAT16: ("float16", 2),
    lib.OH_AI_DATATYPE_NUMBERTYPE_FLOAT32: ("float32", 4),
    lib.OH_AI_DATATYPE_NUMBERTYPE_FLOAT64: ("float64", 8),
}
LARGEST_DIMENSION = 2**31 - 1
LARGEST_SIZE = 2**63 - 1

# Two threads that ask a tensor for data at once must get the same buffer.
_allocating = Lock()


def element_size(data_type: int) -> int:
    """0 for a type that has none."""
    return _ELEMENTS.get(data_type, ("", 0))[1]


def spell(data_type: int, shape: Shape) -> str:
    name, _ = _ELEMENTS.get(data_type, (f"data type {data_type} ", 0))
    return name + dims(shape)


class NdkTensor(Handled):
    """`address` is the current data: 0 for none, else borrowed or in `buffer`, the tensor's own."""

    noun = "tensor"
    slot_kind = lib.SLOT_TENSOR

    # Strict mode makes every buffer, given its size, in place of the allocators.
    buffer_override: ClassVar[Callable[[int], Buffer] | None] = None

    # Set for a model's tensors, which callers cannot destroy.
    belongs_to_model = False
    is_of_callback = False
    is_weight = False
    # Entered while the type, shape or buffer changes; a model keeps C from running meanwhile.
    guard: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext

    def __init__(
        self, name: bytes, data_type: int, shape: Shape, format: int = lib.OH_AI_FORMAT_NHWC
    ) -> None:
        super().__init__()
        self.state: CData = self.slot.tensor
        self.buffer: Buffer | None = None
        self.state.format = format
        self.rename(name)
        self.set_allocator(None)
        self.borrow(0)
        self.retype(data_type, shape)

    def __str__(self) -> str:
        return f"tensor {quoted(decode(self.name))}"

    def destroy(self) -> None:
        if self.belongs_to_model:
            forgive(f"{self} belongs to a model, and lives on")
        else:
            self.end()

    def end(self) -> None:
        super().end()
        front.wait_until_unpinned(self.slot)

    def rename(self, name: bytes) -> None:
        self.name = name
        self.state.name = self._c_name = ffi.new("char[]", name)

    def set_allocator(self, allocator: Allocator | None) -> None:
        self.allocator = allocator
        self.state.allocator = allocator.handle if allocator else 0

    def retype(self, data_type: int, shape: Shape) -> None:
        """Take another type and shape. The bytes stay, unless they outgrow the own buffer."""
        count = math.prod(shape) if min(shape, default=0) >= 0 else -1
        size = count * element_size(data_type)
        with self.guard():
            self.data_type, self.shape = data_type, shape
            self.has_size = bool(element_size(data_type)) and 0 <= size <= LARGEST_SIZE
            self.byte_size = size if self.has_size else 0
            if self.buffer and size > self.buffer.size:
                self._drop_buffer()
            state = self.state
            state.data_type, state.shape, state.rank = data_type, shape, len(shape)
            state.element_count = count if 0 <= count <= LARGEST_SIZE else 0
            state.byte_size = self.byte_size

    def reset(self, data_type: int, shape: Shape) -> None:
        """Take another type and shape, and be left with no data."""
        with self.guard():
            self.borrow(0)
            self.retype(data_type, shape)
            if self.buffer and self.buffer.size != self.byte_size:
                self._drop_buffer()

    def borrow(self, address: int, room: int | None = None) -> None:
        """Use `address` as the data. `room` is how many bytes are there, if the caller said."""
        self.room = room
        self.is_borrowed = bool(address) and not (self.buffer and self.buffer.address == address)
        self.cached_array: Array | None = None
        self.state.is_borrowed = self.is_borrowed
        self.state.data = self.address = address

    def own(self, buffer: Buffer) -> None:
        if self.buffer and self.buffer is not buffer:
            self._drop_buffer()
        self.buffer = buffer
        self.borrow(buffer.address)

    def ensure_data(self) -> int:
        """The address of the data; if there is none, that of the own buffer."""
        if not self.address:
            if not self.has_size:
                raise InputError(
                    f"{self} is {spell(self.data_type, self.shape)}, which has no size; "
                    "resize the model, or run it if this is an output"
                )
            with _allocating:
                self.own(self.buffer or self._allocate())
        return self.address

    def _allocate(self) -> Buffer:
        if NdkTensor.buffer_override:
            return NdkTensor.buffer_override(self.byte_size)
        if self.allocator is None:
            return Buffer.zeroed(self.byte_size)
        return self.allocator.allocate(
            self.byte_size, self.name, self.data_type, self.shape, self.state.format
        )

    def _drop_buffer(self) -> None:
        if self.buffer and self.buffer.holds(self.address):
            self.borrow(0)
        front.wait_until_unpinned(self.slot)
        self.buffer = self.cached_array = None
