"""Element types, as numpy dtypes, and the ids that `.ms` files and the NDK give them."""

from __future__ import annotations

from typing import Any

import numpy as np

from ohai.errors import ModelError

DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT8: DType = np.dtype(np.int8)
UINT8: DType = np.dtype(np.uint8)
INT16: DType = np.dtype(np.int16)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)
# A string tensor is the bytes of its packed form, so its shape is [total bytes].
STRING: DType = np.dtype("S1")
# A tensor list, which is a Python object and not an array while a model runs.
LIST: DType = np.dtype(object)

_BY_ID: dict[int, DType] = {
    12: STRING,
    17: LIST,
    30: BOOL,
    32: INT8,
    33: INT16,
    34: INT32,
    35: INT64,
    37: UINT8,
    38: np.dtype(np.uint16),
    39: np.dtype(np.uint32),
    40: np.dtype(np.uint64),
    42: FLOAT16,
    43: FLOAT32,
    44: FLOAT64,
}
_IDS = {dtype: type_id for type_id, dtype in _BY_ID.items()}
# The generic Int, UInt and Float are four bytes wide.
_GENERIC_IDS = {31: 34, 36: 39, 41: 43}


def from_id(type_id: int) -> DType:
    try:
        return _BY_ID[_GENERIC_IDS.get(type_id, type_id)]
    except KeyError:
        raise ModelError(f"{type_id} is not the id of a supported data type") from None


def to_id(dtype: DType) -> int:
    try:
        return _IDS[dtype]
    except KeyError:
        raise ModelError(f"a model cannot hold data of type {dtype}") from None


def name(dtype: DType) -> str:
    return {STRING: "string", LIST: "tensor list"}.get(dtype, dtype.name)
