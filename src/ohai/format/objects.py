"""The bytes of the two kinds of tensor that are not arrays of numbers: strings and tensor lists."""

from __future__ import annotations

import numpy as np

from ohai import limits
from ohai.errors import ModelError, UnsupportedError
from ohai.graph import Array, Graph, Value, dtypes
from ohai.ops.lists import TensorList

# For each operator that shows what a list holds: the positions of the list and of an element,
# counting its inputs and then, from the end, its outputs.
_LIST_AND_ELEMENT = {
    "TensorListFromTensor": [(-1, 0)],
    "TensorListGetItem": [(0, -1)],
    "TensorListSetItem": [(0, 2), (-1, 2)],
    "TensorListStack": [(0, -1)],
}


def read_strings(data: memoryview) -> Array:
    """The packed form itself: a count, the offset of each string and of the end, then the text."""
    words = _words(data)
    count = int(words[0]) if words.size else -1
    bounds = np.concatenate([[4 * (count + 2)], words[1 : max(count, 0) + 2], [len(data)]])
    if count < 0 or (np.diff(bounds) < 0).any():
        raise ModelError(f"its {len(data)} bytes are not a valid table of strings")
    return np.frombuffer(data, dtypes.STRING)


def read_list(data: memoryview) -> Array:
    """A file holds no elements, only their type, their shape and their count."""
    words = _words(data)
    if words.size < 3 or not 0 <= words[1] <= words.size - 3:
        raise ModelError(f"its {len(data)} bytes do not describe a tensor list")
    type_id, rank = words[:2].tolist()
    limits.rank.check(rank, "its elements' rank")
    element_shape = tuple(words[2 : 2 + rank].tolist()) or None  # Rank 0 means unknown.
    length = max(int(words[2 + rank]), 0)
    if length > words.size - 3 - rank:
        raise ModelError(f"its {len(data)} bytes cannot describe a list of {length} tensors")
    boxed = np.empty((), dtypes.LIST)
    boxed[()] = TensorList(dtypes.from_id(type_id) if type_id else None, element_shape, length)
    return boxed


def list_words(tensors: TensorList) -> Array:
    if any(tensors.items()):
        raise UnsupportedError("a file can hold a tensor list only if none of its items is set")
    type_id = 0 if tensors.dtype is None else dtypes.to_id(tensors.dtype)
    shape = tensors.element_shape or ()
    element = [len(shape), *shape]
    return np.array([type_id, *element, tensors.length or -1, *element * tensors.length], "<i4")


def list_hints(graph: Graph) -> dict[Value, TensorList]:
    """The element types of computed lists, by which MindSpore Lite picks kernels in a loop."""
    hints = {}
    for node in graph.nodes:
        values = node.inputs + node.outputs
        for whole, element in _LIST_AND_ELEMENT.get(node.op.primitive, ()):
            if len(values) > max(element, 1) and (known := values[element].type):
                hints[values[whole]] = TensorList(known.dtype)
    return hints


def _words(data: memoryview) -> Array:
    return np.frombuffer(data, "<i4", len(data) // 4)
