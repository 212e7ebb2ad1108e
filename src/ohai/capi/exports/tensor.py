"""Tensors. The front serves the getters and the lending of data, but for errors and strict mode."""

from __future__ import annotations

import math

from ohai.capi import handles
from ohai.capi.boundary import (
    Refusal,
    Status,
    export,
    export_failing_with,
    forgive,
    read_string,
    required,
)
from ohai.capi.memory import Allocator
from ohai.capi.native import CData, address_of, ffi, lib
from ohai.capi.tensor import LARGEST_DIMENSION, LARGEST_SIZE, NdkTensor, element_size, spell
from ohai.errors import InputError

_HIGHEST_RANK_ON_A_PHONE = 8


def _read_shape(shape: CData, rank: int) -> tuple[int, ...]:
    required(shape, "the shape")
    if rank > lib.OH_AI_MAX_SHAPE_NUM:
        raise InputError(f"the rank is {rank}, and may be at most {lib.OH_AI_MAX_SHAPE_NUM}")
    return tuple(ffi.unpack(shape, rank))


@export
def OH_AI_TensorCreate(
    name: CData, data_type: int, dimensions: CData, rank: int, data: CData, length: int
) -> int:
    text, shape = read_string(name, "the name"), _read_shape(dimensions, rank)
    wanted = spell(data_type, shape)
    size = 0 if -1 in shape else math.prod(shape) * element_size(data_type)
    if not element_size(data_type):
        raise InputError(f"cannot create {wanted}: the type has no element size")
    if not all(-1 <= dimension <= LARGEST_DIMENSION for dimension in shape):
        raise InputError(f"cannot create {wanted}: dimensions go from -1 to {LARGEST_DIMENSION}")
    if size > LARGEST_SIZE:
        raise InputError(f"cannot create {wanted}: it is too large")
    if data and (-1 in shape or length != size):
        raise InputError(f"{length} bytes of data do not make {wanted}")
    if length and not data:
        raise InputError(f"the data is NULL, but its length is {length}")
    if rank > _HIGHEST_RANK_ON_A_PHONE:
        forgive(
            "rank", f"a phone refuses {wanted}: it has over {_HIGHEST_RANK_ON_A_PHONE} dimensions"
        )
    tensor = NdkTensor(text, data_type, shape)
    tensor.borrow(address_of(data), length)
    return tensor.handle


@export
def OH_AI_TensorDestroy(variable: CData) -> None:
    handles.destroy(variable, NdkTensor)


@export
def OH_AI_TensorClone(handle: int) -> int:
    tensor = handles.get(handle, NdkTensor)
    tensor.require_within_room()
    if tensor.byte_size and not tensor.address:
        raise InputError(f"{tensor} has no data to copy")
    clone = NdkTensor(
        tensor.name + b"_duplicate", tensor.data_type, tensor.shape, tensor.state.format
    )
    if tensor.address and tensor.has_size:
        try:
            ffi.memmove(_pointer(clone.ensure_data()), _pointer(tensor.address), tensor.byte_size)
        except MemoryError:
            clone.end()
            raise
    return clone.handle


def _pointer(address: int) -> CData:
    return ffi.cast("void *", address)


@export
def OH_AI_TensorSetName(handle: int, name: CData) -> None:
    handles.get(handle, NdkTensor).rename(read_string(name, "the name"))


@export
def OH_AI_TensorGetName(handle: int) -> CData:
    return handles.get(handle, NdkTensor).state.name


@export
def OH_AI_TensorSetDataType(handle: int, data_type: int) -> None:
    tensor = handles.get(handle, NdkTensor)
    _retype(tensor, data_type, tensor.shape)


@export
def OH_AI_TensorGetDataType(handle: int) -> int:
    return handles.get(handle, NdkTensor).data_type


@export
def OH_AI_TensorSetShape(handle: int, shape: CData, rank: int) -> None:
    tensor = handles.get(handle, NdkTensor)
    _retype(tensor, tensor.data_type, _read_shape(shape, rank))


def _retype(tensor: NdkTensor, data_type: int, shape: tuple[int, ...]) -> None:
    had_data = bool(tensor.address)
    tensor.retype(data_type, shape)
    if had_data and not tensor.address:
        forgive("overrun", f"{tensor} outgrew its buffer and has no data; a phone would overrun it")


@export
def OH_AI_TensorGetShape(handle: int, rank: CData) -> CData:
    state = handles.get(handle, NdkTensor).state
    required(rank, "the place for the rank")[0] = state.rank
    state.shown_shape = state.shape
    return state.shown_shape


@export
def OH_AI_TensorSetFormat(handle: int, format: int) -> None:
    handles.get(handle, NdkTensor).state.format = format


@export_failing_with(lib.OH_AI_FORMAT_NHWC)
def OH_AI_TensorGetFormat(handle: int) -> int:
    return int(handles.get(handle, NdkTensor).state.format)


@export
def OH_AI_TensorSetData(handle: int, data: CData) -> None:
    tensor = handles.get(handle, NdkTensor)
    _keep_showing_weight(tensor, data)
    tensor.borrow(address_of(data))


@export
def OH_AI_TensorSetUserData(handle: int, data: CData, size: int) -> None:
    tensor = handles.get(handle, NdkTensor)
    if size != tensor.byte_size and not tensor.takes_any_room:
        message = f"{tensor} takes {tensor.byte_size} bytes, and {size} were given"
        raise Refusal(Status.PARAM_INVALID, message)
    _keep_showing_weight(tensor, data)
    if size < tensor.byte_size:  # The last result's shape says nothing of this memory.
        tensor.retype(tensor.data_type, (-1,))
    tensor.borrow(address_of(data), size)
    tensor.set_allocator(None)


def _keep_showing_weight(tensor: NdkTensor, data: CData) -> None:
    """One that was given a new shape has no data, and may take some for UpdateWeights."""
    if tensor.state.is_weight and tensor.address and address_of(data) != tensor.address:
        raise Refusal(
            Status.NOT_SUPPORT,
            f"{tensor} shows a weight in the model's own memory; write through "
            "OH_AI_TensorGetMutableData, or give OH_AI_ModelUpdateWeights another tensor",
        )


@export
def OH_AI_TensorGetData(handle: int) -> CData:
    return _pointer(handles.get(handle, NdkTensor).address)


@export
def OH_AI_TensorGetMutableData(handle: int) -> CData:
    return _pointer(handles.get(handle, NdkTensor).ensure_data())


@export
def OH_AI_TensorGetElementNum(handle: int) -> int:
    return int(handles.get(handle, NdkTensor).state.element_count)


@export
def OH_AI_TensorGetDataSize(handle: int) -> int:
    return handles.get(handle, NdkTensor).byte_size


@export
def OH_AI_TensorGetAllocator(handle: int) -> int:
    return int(handles.get(handle, NdkTensor).state.allocator)


@export
def OH_AI_TensorSetAllocator(handle: int, allocator_handle: int) -> None:
    tensor = handles.get(handle, NdkTensor)
    status = Status.PARAM_INVALID if allocator_handle else Status.NULLPTR
    tensor.set_allocator(handles.get(allocator_handle, Allocator, status))
