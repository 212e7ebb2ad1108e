"""Reading the tensor arrays that callers pass, which may hold anything."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.capi import handles
from ohai.capi.boundary import Refusal, Status, forgive
from ohai.capi.native import CData, can_read, ffi, front
from ohai.capi.shortcut import Side, is_library_array
from ohai.capi.tensor import NdkTensor


def read_tensors(array: CData, what: str, status_if_garbage: int) -> list[NdkTensor]:
    """The tensors of an array. A NULL entry gives NULLPTR, and any other fault that status."""
    listed = _read_handles(array)
    if listed is None:
        raise Refusal(status_if_garbage, f"the list of {what}s is NULL or cannot be read")
    tensors = [handles.find(handle, NdkTensor) for handle in listed]
    for index, handle in enumerate(listed):
        if handle and tensors[index] is None:
            raise Refusal(status_if_garbage, f"{what} {index} is not a live tensor")
    if 0 in listed:
        raise Refusal(Status.NULLPTR, f"{what} {listed.index(0)} is NULL")
    return [tensor for tensor in tensors if tensor]


def supplied_outputs(outputs: CData, inputs: CData, own: Side) -> list[NdkTensor] | None:
    """The tensors in `*outputs`, or None if that struct is empty or was never initialised.

    `is_blank` in native/front/fast_model.c must agree.
    """
    listed = outputs.handle_list
    if outputs.handle_num != len(own.tensors) or not listed:
        return None
    # What a stale stack slot tends to hold: an array from the library, or a finished call's local.
    is_stale = (
        listed == inputs.handle_list
        or (listed != own.handle_list and is_library_array(listed))
        or front.is_below_caller(listed)
    )
    if not is_stale:
        found = [handles.peek(handle, NdkTensor) for handle in _read_handles(outputs) or ()]
        tensors = [tensor for tensor in found if tensor]
        if len(tensors) == len(own.tensors):
            return tensors
    forgive(
        "uninitialised-outputs",
        "*outputs is neither empty nor a list of live tensors, and is overwritten",
    )
    return None


def _read_handles(array: CData) -> Sequence[int] | None:
    listed, count = array.handle_list, array.handle_num
    if count == 0:
        return ()
    if not can_read(listed, count):
        return None
    return list(ffi.unpack(listed, count))
