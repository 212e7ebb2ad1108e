"""What lets the front serve a model without Python. See native/front/fast_model.c."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ohai.capi import handles
from ohai.capi.boundary import forgive
from ohai.capi.native import CData, address_of, ffi, front
from ohai.capi.tensor import NdkTensor
from ohai.support.locks import Lock

if TYPE_CHECKING:
    from ohai.cpu import NativeCall

_array_addresses: set[int] = set()


def is_library_array(handle_list: CData) -> bool:
    return address_of(handle_list) in _array_addresses


class Side:
    """A model's own inputs, or its outputs, with the array in which callers get them."""

    def __init__(self, tensors: list[NdkTensor]) -> None:
        self.tensors = tensors
        self.handle_list = ffi.new("OH_AI_TensorHandle[]", max(len(tensors), 1))
        self.restore()
        self._slots = ffi.new("Slot *[]", [tensor.slot for tensor in tensors])
        self.array = (len(tensors), self.handle_list)
        self.struct = (self.array, self._slots)
        _array_addresses.add(address_of(self.handle_list))
        front.count_library_array(self.handle_list, 1)

    def mend(self) -> None:
        """Put the model's own handle back wherever the caller left none that is live."""
        for index, tensor in enumerate(self.tensors):
            if handles.peek(self.handle_list[index], NdkTensor) is None:
                self.handle_list[index] = tensor.handle
                forgive(
                    "model-tensor",
                    f"the array no longer holds a live tensor in the place of {tensor}",
                )

    def restore(self) -> None:
        for index, tensor in enumerate(self.tensors):
            self.handle_list[index] = tensor.handle

    def end(self) -> None:
        if is_library_array(self.handle_list):  # A model that is destroyed mid-call ends twice.
            _array_addresses.remove(address_of(self.handle_list))
            front.count_library_array(self.handle_list, -1)
        for tensor in self.tensors:
            tensor.end()


class Shortcut:
    """A model's tensors and its native call, which the front may use while they are on offer."""

    def __init__(self, model_slot: CData) -> None:
        self._slot = model_slot
        self._lock = Lock()
        self._struct = ffi.new("Shortcut *")
        self._outputs: CData = None
        self._is_offered = False

    @contextlib.contextmanager
    def withheld(self) -> Iterator[None]:
        """Meanwhile it is withdrawn, no run uses it, and no other thread can offer it."""
        with self._lock:
            self.withdraw()
            yield

    def withdraw(self) -> None:
        with self._lock:
            if self._is_offered:
                front.set_shortcut(self._slot, ffi.NULL)
                self._is_offered = False

    def offer(self, inputs: Side, outputs: Side, call: NativeCall | None) -> None:
        """Call this within `withheld`, and keep the sides alive until the next one."""
        struct = self._struct
        if self._outputs is not outputs.handle_list:
            self._outputs = None  # Until all that follows has succeeded.
            struct.inputs, struct.outputs = inputs.struct, outputs.struct
            count = len(inputs.tensors) + len(outputs.tensors)
            struct.tensors = self._tensors = ffi.new("Slot *[]", count)
            struct.buffers = self._buffers = ffi.new("void *[]", count)
            self._outputs = outputs.handle_list
        struct.run = ffi.cast("void *", call.function if call else 0)
        struct.state = ffi.cast("void *", call.state if call else 0)
        self._is_offered = True
        front.set_shortcut(self._slot, struct)
