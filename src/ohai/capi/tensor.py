"""A tensor as the C API knows it. Its slot shows the front each change, and holds what the front
may change too: the data and the allocator.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar

from ohai.capi.boundary import forgive
from ohai.capi.handles import Handled, peek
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
UNKNOWN_ROOM = int(ffi.cast("size_t", -1))

# Two threads that ask a tensor for data at once must get the same buffer.
_allocating = Lock()


def element_size(data_type: int) -> int:
    """0 for a type that has none."""
    return _ELEMENTS.get(data_type, ("", 0))[1]


def spell(data_type: int, shape: Shape) -> str:
    name, _ = _ELEMENTS.get(data_type, (f"data type {data_type} ", 0))
    return name + dims(shape)


class NdkTensor(Handled):
    """It has no data, borrowed data, or data in `buffer`, which is its own."""

    noun = "tensor"
    slot_kind = lib.SLOT_TENSOR

    # Strict mode makes every buffer, given its size, in place of the allocators.
    buffer_override: ClassVar[Callable[[int], Buffer] | None] = None

    # Set for a model's tensors, which callers cannot destroy.
    belongs_to_model = False
    is_of_callback = False
    byte_size = 0
    # Entered while the type, shape or buffer changes; a model keeps C from running meanwhile.
    guard: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext

    def __init__(
        self, name: bytes, data_type: int, shape: Shape, format: int = lib.OH_AI_FORMAT_NHWC
    ) -> None:
        super().__init__()
        self.state: CData = self.slot.tensor
        self.buffer: Buffer | None = None
        self.state.own_buffer = 0
        self.state.is_weight = False
        self.state.format = format
        # The last array that was made of its data, after that data's address.
        self.cached_view: tuple[int, Array] | None = None
        self.rename(name)
        self.set_allocator(None)
        self.borrow(0)
        self.retype(data_type, shape)

    def __str__(self) -> str:
        return f"tensor {quoted(decode(self.name))}"

    @property
    def address(self) -> int:
        """Of the current data; 0 if there is none."""
        address: int = self.state.data
        return address

    @property
    def is_borrowed(self) -> bool:
        """Whether it was lent memory, be that large enough or not."""
        return self.state.attachment.address not in (0, self.state.own_buffer)

    @property
    def room(self) -> int:
        """The bytes that it could come to hold without leaving the memory that it was lent."""
        return int(self.state.attachment.room) if self.is_borrowed else UNKNOWN_ROOM

    @property
    def takes_any_room(self) -> bool:
        """Whether the next result decides its type and shape."""
        return self.byte_size == 0 or bool(self.state.follows_result)

    def require_within_room(self) -> None:
        if self.byte_size > self.room:
            raise InputError(
                f"{self} has grown to {spell(self.data_type, self.shape)}, or {self.byte_size} "
                f"bytes, and was lent only {self.room}; give it other data"
            )

    def destroy(self) -> None:
        if self.belongs_to_model:
            forgive("model-tensor", f"{self} belongs to a model, and lives on")
        else:
            self.end()

    def end(self) -> None:
        super().end()
        front.wait_until_unpinned(self.slot)

    def __del__(self) -> None:
        self.borrow(0)  # The slot lives on, and would hide the caller's leak from a checker.
        super().__del__()

    def rename(self, name: bytes) -> None:
        self.name = name
        self.state.name = self._c_name = ffi.new("char[]", name)

    def set_allocator(self, allocator: Allocator | None) -> None:
        self.state.allocator = allocator.handle if allocator else 0

    def retype(self, data_type: int, shape: Shape, *, follows_result: bool = False) -> None:
        """Take another type and shape. The bytes stay, unless they outgrow their memory."""
        count = math.prod(shape) if min(shape, default=0) >= 0 else -1
        size = count * element_size(data_type)
        with self.guard():
            self.data_type, self.shape = data_type, shape
            self.has_size = bool(element_size(data_type)) and 0 <= size <= LARGEST_SIZE
            self.byte_size = size if self.has_size else 0
            if self.buffer and size > self.buffer.size:
                self._drop_buffer()
            self._fit_attachment()
            state = self.state
            state.follows_result = follows_result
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
        if room is None:
            self.state.attachment = address, self.byte_size or UNKNOWN_ROOM, False
        else:
            self.state.attachment = address, room, True
        self.state.data = address
        self.cached_view = None

    def own(self, buffer: Buffer) -> None:
        if self.buffer and self.buffer is not buffer:
            self._drop_buffer()
        self.buffer = buffer
        self.state.own_buffer = buffer.address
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

    def _fit_attachment(self) -> None:
        """Lent memory is out of reach while the tensor is larger than its owner said it is."""
        attachment = self.state.attachment
        if not attachment.is_room_stated:
            attachment.room = max(attachment.room, self.byte_size)
        self.state.data = attachment.address if self.byte_size <= self.room else 0

    def _allocate(self) -> Buffer:
        if NdkTensor.buffer_override:
            return NdkTensor.buffer_override(self.byte_size)
        allocator = peek(self.state.allocator, Allocator)
        if allocator is None:
            return Buffer.zeroed(self.byte_size)
        return allocator.allocate(
            self.byte_size, self.name, self.data_type, self.shape, self.state.format
        )

    def _drop_buffer(self) -> None:
        if self.buffer and self.buffer.holds(self.state.attachment.address):
            self.borrow(0)
        front.wait_until_unpinned(self.slot)
        self.buffer = self.cached_view = None
        self.state.own_buffer = 0
