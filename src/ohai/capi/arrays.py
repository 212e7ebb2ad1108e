"""Tensors as numpy arrays, and back."""

from __future__ import annotations

import numpy as np

from ohai.capi.infos import tensor_info
from ohai.capi.memory import Buffer
from ohai.capi.native import lib
from ohai.capi.tensor import NdkTensor
from ohai.graph import Array, DType, Format, Shape, dtypes
from ohai.runtime.tensor import TensorInfo
from ohai.support.text import encode


class _Memory:
    """Shows numpy a tensor's data, and keeps its buffer alive under the array."""

    def __init__(self, address: int, buffer: Buffer | None, dtype: DType, shape: Shape) -> None:
        self._buffer = buffer
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "typestr": dtype.str,
            "shape": shape,
        }


def view(tensor: NdkTensor, dtype: DType, shape: Shape) -> Array:
    """The tensor's data in place, as the given type. The caller has checked its size."""
    if 0 in shape:
        return np.empty(shape, dtype)
    address = tensor.address
    if tensor.cached_view:
        cached_address, array = tensor.cached_view
        if (cached_address, array.shape, array.dtype) == (address, shape, dtype):
            return array
    array = np.asarray(_Memory(address, tensor.buffer, dtype, shape))
    tensor.cached_view = address, array
    return array


def describe(tensor: NdkTensor) -> TensorInfo:
    """For a tensor that has a size."""
    return tensor_info(tensor.name, tensor.data_type, tensor.shape, tensor.state.format)


def model_tensor(name: str, dtype: DType, shape: Shape, format: Format) -> NdkTensor:
    """A new tensor with no data, which only the library may end."""
    tensor = NdkTensor(encode(name), dtypes.to_id(dtype), shape[: lib.OH_AI_MAX_SHAPE_NUM], format)
    tensor.belongs_to_model = True
    return tensor


def show(tensor: NdkTensor, array: Array) -> None:
    """Make the tensor a live view of a dense array."""
    tensor.reset(dtypes.to_id(array.dtype), array.shape)
    tensor.own(Buffer.of(array))
