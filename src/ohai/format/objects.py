"""The bytes of the two kinds of tensor that are not arrays of numbers: strings and tensor lists."""

from __future__ import annotations

import numpy as np

from ohai import limits
from ohai.errors import ModelError, UnsupportedError
from ohai.graph import Array, Shape, dtypes
from ohai.ops.lists import TensorList

# A list of which nothing is known: no element type, no element shape, no elements.
UNKNOWN_LIST = np.array([0, 0, -1], "<i4")


def read_strings(data: memoryview) -> Array:
    """The packed form itself: a count, the offset of each string and of the end, then the text."""
    words = _words(data)
    count = int(words[0]) if words.size else -1
    bounds = np.concatenate([[4 * (count + 2)], words[1 : max(count, 0) + 2], [len(data)]])
    if count < 0 or (np.diff(bounds) < 0).any():
        raise ModelError(f"its {len(data)} bytes are not a valid table of strings")
    return np.frombuffer(data, dtypes.STRING)


def read_list(data: memoryview, shape: Shape) -> Array:
    """A file holds no elements, only their type and shape; `shape` is [length]."""
    words = _words(data)
    if words.size < 3 or not 0 <= words[1] <= words.size - 3:
        raise ModelError(f"its {len(data)} bytes do not describe a tensor list")
    type_id, rank = words[:2].tolist()
    limits.rank.check(rank, "its elements' rank")
    element_shape = tuple(words[2 : 2 + rank].tolist()) or None  # Rank 0 means unknown.
    length = max(shape[0], 0) if shape else 0
    boxed = np.empty((), dtypes.LIST)
    boxed[()] = TensorList(dtypes.from_id(type_id) if type_id else None, element_shape, length)
    return boxed


def list_words(tensors: TensorList) -> Array:
    if any(tensors.items()):
        raise UnsupportedError("a file can hold a tensor list only if none of its items is set")
    type_id = 0 if tensors.dtype is None else dtypes.to_id(tensors.dtype)
    element_shape = tensors.element_shape or ()
    return np.array([type_id, len(element_shape), *element_shape, 0], "<i4")


def _words(data: memoryview) -> Array:
    return np.frombuffer(data, "<i4", len(data) // 4)
