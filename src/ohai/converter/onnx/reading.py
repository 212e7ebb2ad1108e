"""Reads an ONNX file, and its tensors as the arrays that a `.ms` model can hold."""

from __future__ import annotations

import math
import os
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, numpy_helper

from ohai import limits
from ohai.errors import FileError, ModelError, UnsupportedError
from ohai.graph import Array, DType, dtypes
from ohai.support.files import file_error
from ohai.support.integers import divide_up
from ohai.support.text import dims, quoted

HALF_TYPES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
# Only weights may have these. They are read as bytes.
NIBBLE_TYPES: dict[int, DType] = {TensorProto.INT4: dtypes.INT8, TensorProto.UINT4: dtypes.UINT8}
_DTYPES: dict[int, DType] = {
    TensorProto.BOOL: dtypes.BOOL,
    TensorProto.INT8: dtypes.INT8,
    TensorProto.UINT8: dtypes.UINT8,
    TensorProto.INT16: dtypes.INT16,
    TensorProto.UINT16: np.dtype(np.uint16),
    TensorProto.INT32: dtypes.INT32,
    TensorProto.UINT32: np.dtype(np.uint32),
    TensorProto.UINT64: np.dtype(np.uint64),
    TensorProto.INT64: dtypes.INT32,
    TensorProto.FLOAT: dtypes.FLOAT32,
    TensorProto.DOUBLE: dtypes.FLOAT64,
    **dict.fromkeys(HALF_TYPES, dtypes.FLOAT32),
}


class OnnxFile(NamedTuple):
    """A model without its external data. `path` is None if no file holds it as it is."""

    proto: onnx.ModelProto
    path: str | None = None

    @property
    def folder(self) -> str | None:
        return None if self.path is None else os.path.dirname(os.path.abspath(self.path))


def parse(content: bytes) -> onnx.ModelProto:
    model = onnx.ModelProto()
    try:
        model.ParseFromString(content)
    except DecodeError:
        raise ModelError("not an ONNX model, or one that is cut short") from None
    if not model.graph.output:
        raise ModelError("not an ONNX model, or one without outputs")
    _escape_raw_text(model)
    return model


def _escape_raw_text(message: Message) -> None:
    """protobuf gives bytes for a name that is not UTF-8, as from a legacy code page."""
    for field, content in message.ListFields():
        is_single = isinstance(content, Message | str | bytes)
        if field.type == field.TYPE_MESSAGE:
            for part in [content] if is_single else content:
                _escape_raw_text(part)
        elif field.type == field.TYPE_STRING and isinstance(content, bytes):
            setattr(message, field.name, _escaped(content))
        elif field.type == field.TYPE_STRING and not is_single:
            content[:] = [_escaped(text) if isinstance(text, bytes) else text for text in content]


def _escaped(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


def element_type(code: int) -> DType:
    """The type that stands for an ONNX type: int64 is int32, and 16-bit floats are float32."""
    if code not in _DTYPES:
        known = code in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(code).lower() if known else code
        raise UnsupportedError(f"tensors of type {name} are not supported")
    return _DTYPES[code]


def element_code(dtype: DType) -> int:
    return next(code for code, known in _DTYPES.items() if known == dtype)


def read_tensor(tensor: TensorProto, folder: str | None) -> Array:
    """The tensor's values. int64 is left for the builder, which knows where it must fit."""
    try:
        dtype = NIBBLE_TYPES.get(tensor.data_type) or element_type(tensor.data_type)
        if min(tensor.dims, default=0) < 0:
            raise ModelError(f"{dims(tensor.dims)} is not a shape")
        if tensor.data_location == TensorProto.EXTERNAL:
            data = _read_external(tensor, folder)
        else:
            data = numpy_helper.to_array(tensor)
    except (ValueError, TypeError) as error:
        raise ModelError(f"tensor {quoted(tensor.name)} is damaged: {error}") from None
    except (ModelError, FileError, UnsupportedError) as error:
        raise error.at(f"tensor {quoted(tensor.name)}") from None
    return data if data.dtype == dtypes.INT64 else data.astype(dtype, copy=False)


def read_sparse(tensor: onnx.SparseTensorProto, folder: str | None) -> Array:
    values, indices = read_tensor(tensor.values, folder), read_tensor(tensor.indices, folder)
    limits.decoded_bytes.check(math.prod(tensor.dims) * values.itemsize, "a sparse tensor's size")
    try:
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        if indices.ndim == 1:
            dense.reshape(-1)[indices] = values
        else:
            dense[tuple(indices.T)] = values
    except (ValueError, IndexError) as error:
        raise ModelError(f"tensor {quoted(tensor.values.name)} is damaged: {error}") from None
    return dense


def _read_external(tensor: TensorProto, folder: str | None) -> Array:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if folder is None:
        raise ModelError(f"its data is in {quoted(location)}; give the model by its path")
    if os.path.isabs(location) or os.path.normpath(location).split(os.sep)[0] == os.pardir:
        raise ModelError(f"its data file {quoted(location)} is outside the model's folder")
    path = os.path.join(folder, os.path.normpath(location))
    if not os.path.isfile(path):
        raise FileError(f"its data file {quoted(path)} is missing")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
    offset, count = int(entries.get("offset", 0)), math.prod(tensor.dims)
    is_packed = tensor.data_type in NIBBLE_TYPES
    nbytes = divide_up(count, 2) if is_packed else count * dtype.itemsize
    try:
        if not 0 <= offset <= os.path.getsize(path) - nbytes:
            raise ModelError(f"its data file {quoted(path)} is cut short")
        data = np.fromfile(path, np.uint8, nbytes, offset=offset)
    except OSError as error:
        raise file_error("read", path, error) from None
    if is_packed:
        inline = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data.tobytes())
        return numpy_helper.to_array(inline)
    return data.view(dtype).reshape(tuple(tensor.dims))
