"""Reading the paths, model bytes and shapes that callers pass."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from ohai.capi.boundary import Refusal, Status, read_string, required
from ohai.capi.native import CData, can_read, ffi, lib, require_readable
from ohai.capi.tensor import LARGEST_DIMENSION
from ohai.support.text import dims

if TYPE_CHECKING:
    from ohai.graph import Shape


def read_path(path: CData, status: int = Status.NULLPTR) -> str:
    return os.fsdecode(read_string(path, "the path", status))


def read_content(data: CData, size: int) -> memoryview:
    """The caller's own bytes, which whoever loads the model copies."""
    start = ffi.cast("char *", required(data, "the model's data"))
    require_readable(start, size, "the model's data")
    return memoryview(ffi.buffer(start, size))


def read_shapes(infos: CData, count: int) -> list[Shape]:
    if not can_read(required(infos, "the list of shapes"), count):
        raise Refusal(Status.INPUT_PARAM_INVALID, f"there are not {count} shapes to read")
    return [_read_shape(infos[index], index) for index in range(count)]


def _read_shape(info: CData, index: int) -> Shape:
    if info.shape_num > lib.OH_AI_MAX_SHAPE_NUM:
        raise Refusal(Status.PARAM_INVALID, f"shape {index} has {info.shape_num} dimensions")
    shape = tuple(info.shape[0 : info.shape_num])
    if not all(0 <= dimension <= LARGEST_DIMENSION for dimension in shape):
        message = f"shape {index} is {dims(shape)}; dimensions go from 0 to {LARGEST_DIMENSION}"
        raise Refusal(Status.PARAM_INVALID, message)
    return shape
