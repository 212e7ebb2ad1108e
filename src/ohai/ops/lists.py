"""Tensor lists, in which loops collect their results."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ohai import limits
from ohai.errors import RunError
from ohai.graph import Array, DType, NeedsData, Operand, Shape, TensorType, dtypes
from ohai.graph.evaluation import checked_type
from ohai.ops.control import ControlOperator, describe, one_value
from ohai.ops.registry import operator
from ohai.support.text import dims

# Items lie in a trie of dicts, keyed by these five-bit fields of their index. A change copies one
# path, so it costs the same at any length, and unset items cost nothing.
_SHIFTS = (30, 25, 20, 15, 10, 5, 0)
_FIELD = 31
_LONGEST = (1 << 31) - 1
# What an item takes beside its elements: an array object, and its place in the trie.
ITEM_BYTES = 256

_Trie = dict[int, Any]


class TensorList:
    """An immutable sequence of tensors. An item that was never set reads as zeros.

    `dtype` and `element_shape` are None while they are not known; the shape may hold -1.
    """

    __slots__ = ("_nbytes", "_root", "dtype", "element_shape", "length")

    def __init__(
        self, dtype: DType | None = None, element_shape: Shape | None = None, length: int = 0
    ) -> None:
        if not 0 <= length <= _LONGEST:
            raise RunError(f"a tensor list cannot have {length} items")
        self.dtype = dtype
        self.element_shape = element_shape
        self.length = length
        self._root: _Trie = {}
        self._nbytes = 0

    @property
    def nbytes(self) -> int:
        return self._nbytes

    def get(self, index: int) -> Array | None:
        """The item at `index`, or None if it was never set."""
        self._check_index(index, self.length)
        node: Any = self._root
        for shift in _SHIFTS:
            node = node.get(index >> shift & _FIELD)
            if node is None:
                return None
        return np.asarray(node)

    def with_item(self, index: int, item: Array) -> TensorList:
        """A list with a copy of `item` at `index`, which may be just past the end."""
        self._check_index(index, self.length + 1)
        if self._root and item.dtype != self.dtype:
            raise RunError(f"cannot put {describe(item)} in {self}")
        kept = item.copy()
        kept.flags.writeable = False
        changed = TensorList(item.dtype, self.element_shape, max(self.length, index + 1))
        changed._root = node = dict(self._root)
        for shift in _SHIFTS[:-1]:
            key = index >> shift & _FIELD
            child = node[key] = dict(node.get(key, ()))
            node = child
        old = node.get(index & _FIELD)
        changed._nbytes = self._nbytes + kept.nbytes + (ITEM_BYTES if old is None else -old.nbytes)
        _check_bytes(changed._nbytes)
        node[index & _FIELD] = kept
        return changed

    def items(self) -> Iterator[tuple[int, Array]]:
        """The index and value of each item that was set, in no particular order."""
        return _leaves(self._root, 0, _SHIFTS)

    def __repr__(self) -> str:
        kind = "" if self.dtype is None else f" {dtypes.name(self.dtype)}"
        return f"a list of {self.length}{kind} tensors"

    def _check_index(self, index: int, end: int) -> None:
        if not 0 <= index < end:
            raise RunError(f"index {index} is outside {self}")


def _check_bytes(nbytes: int) -> None:
    limits.tensor_bytes.check(nbytes, "the byte size of a tensor list")


def _leaves(node: _Trie, prefix: int, shifts: Shape) -> Iterator[tuple[int, Array]]:
    for key, child in node.items():
        index = prefix | key << shifts[0]
        if shifts[0]:
            yield from _leaves(child, index, shifts[1:])
        else:
            yield index, child


def _as_list(value: object) -> TensorList:
    if not isinstance(value, TensorList):
        raise RunError(f"a tensor list is needed, not {describe(value)}")
    return value


def _as_tensor(value: object) -> Array:
    if not isinstance(value, np.ndarray):
        raise RunError(f"a tensor is needed, not {describe(value)}")
    return value


def _as_shape(value: object) -> Shape | None:
    """An element shape input. A scalar -1 says that even the rank is unknown."""
    if value is None:
        return None
    sizes = _as_tensor(value)
    if sizes.dtype.kind not in "iu" and sizes.size:
        raise RunError(f"an element shape must be integers, not {describe(sizes)}")
    return None if sizes.ndim == 0 and sizes < 0 else tuple(sizes.ravel().tolist())


class ListOperator(ControlOperator):
    element_dtype: int = 0

    def _dtype(self) -> DType | None:
        return dtypes.from_id(self.element_dtype) if self.element_dtype else None

    def _zeros(self, source: TensorList, leading: Shape, element_shape: object) -> Array:
        """Zeros for `leading` items, shaped as one that was set or else as the model declares."""
        candidates = [_as_shape(element_shape), source.element_shape]
        if first := next(source.items(), None):
            candidates.insert(0, first[1].shape)
        declared = [shape for shape in candidates if shape is not None]
        shape = next((shape for shape in declared if min(shape, default=0) >= 0), None)
        if shape is None:
            if leading != (0,):
                raise RunError(f"{source} has no item set, and the shape of its items is unknown")
            shape = tuple(max(0, size) for size in (declared[0] if declared else ()))
        known = (t for t in (source.dtype, self._dtype(), dtypes.FLOAT32) if t is not None)
        result = checked_type(TensorType(next(known), leading + shape))
        return np.zeros(result.shape, result.dtype)


@operator
class TensorListReserve(ListOperator):
    shape_type: int = 0

    def infer(self, element_shape: Operand, count: Operand) -> TensorType:
        raise NeedsData

    def reference(self, element_shape: Any, count: Any) -> TensorList:
        length = one_value(count, "iu", "the count")
        return TensorList(self._dtype(), _as_shape(element_shape), length)


@operator
class TensorListFromTensor(ListOperator):
    shape_type: int = 0

    def infer(self, x: Operand, element_shape: Operand | None = None) -> TensorType:
        raise NeedsData

    def reference(self, x: Any, element_shape: Any = None) -> TensorList:
        if _as_tensor(x).ndim == 0:
            raise RunError(f"cannot make a list of the scalar {describe(x)}")
        _check_bytes(x.nbytes and x.nbytes + ITEM_BYTES * len(x))
        result = TensorList(x.dtype, x.shape[1:], len(x))
        for index in range(len(x) if x.size else 0):
            result = result.with_item(index, x[index, ...])
        return result


@operator
class TensorListSetItem(ListOperator):
    def infer(self, source: Operand, index: Operand, item: Operand) -> TensorType:
        raise NeedsData

    def reference(self, source: Any, index: Any, item: Any) -> TensorList:
        return _as_list(source).with_item(one_value(index, "iu", "the index"), _as_tensor(item))


@operator
class TensorListGetItem(ListOperator):
    def infer(
        self, source: Operand, index: Operand, element_shape: Operand | None = None
    ) -> TensorType:
        raise NeedsData

    def reference(self, source: Any, index: Any, element_shape: Any = None) -> Array:
        item = _as_list(source).get(one_value(index, "iu", "the index"))
        return self._zeros(source, (), element_shape) if item is None else item


@operator
class TensorListStack(ListOperator):
    num_elements: int = 0

    def infer(self, source: Operand, element_shape: Operand | None = None) -> TensorType:
        raise NeedsData

    def reference(self, source: Any, element_shape: Any = None) -> Array:
        if self.num_elements not in (-1, _as_list(source).length):
            raise RunError(f"num_elements is {self.num_elements}, but it was given {source}")
        stacked = self._zeros(source, (source.length,), element_shape)
        for index, item in source.items():
            if item.shape != stacked.shape[1:]:
                raise RunError(f"cannot stack {dims(item.shape)} with {dims(stacked.shape[1:])}")
            stacked[index] = item
        return stacked
