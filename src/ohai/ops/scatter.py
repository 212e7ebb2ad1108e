"""Operators that write elements at positions given by another tensor. No input is changed."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import ShapeError
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.indexing import (
    check_element_indices,
    elements_index,
    slices_index,
    slices_shape,
)
from ohai.ops.registry import CustomOperator, operator
from ohai.ops.shapes import (
    requested_shape,
    require_integers,
    require_numbers,
    require_same_dtype,
    require_shape,
)
from ohai.support.text import dims


class SliceScatter(Operator):
    """A copy of x, with an update applied to each slice that a row of `indices` names."""

    kinds: ClassVar[str] = "biuf"

    def infer(self, x: Operand, indices: Operand, updates: Operand) -> TensorType:
        require_same_dtype(x, updates)
        require_shape(updates, slices_shape(x.shape, indices), "the updates")
        return x

    def reference(self, x: Array, indices: Array, updates: Array) -> Array:
        result = x.copy()
        self._update(result, indices, updates)
        return result

    def _update(self, target: Array, indices: Array, updates: Array) -> None:
        raise NotImplementedError


@operator
class ScatterNdUpdate(SliceScatter):
    """Of several updates to one slice, the last stays."""

    def _update(self, target: Array, indices: Array, updates: Array) -> None:
        target[slices_index(target.shape, indices)] = updates


@operator
class TensorScatterAdd(SliceScatter):
    def _update(self, target: Array, indices: Array, updates: Array) -> None:
        np.add.at(target, slices_index(target.shape, indices), updates)


@operator
class TensorScatterMax(SliceScatter, CustomOperator):
    """A number beats NaN, and negative indices are refused."""

    def _update(self, target: Array, indices: Array, updates: Array) -> None:
        np.fmax.at(target, slices_index(target.shape, indices, from_end=False), updates)


@operator
class ScatterNd(Operator):
    """ScatterNdUpdate into zeros."""

    kinds: ClassVar[str] = "iu"

    def infer(self, indices: Operand, updates: Operand, shape: Operand) -> TensorType:
        require_numbers(updates)
        zeros = Operand(updates.dtype, requested_shape(shape))
        return ScatterNdUpdate().infer(zeros, indices, updates)

    def reference(self, indices: Array, updates: Array, shape: Array) -> Array:
        result = np.zeros(shape.ravel(), updates.dtype)
        result[slices_index(result.shape, indices)] = updates
        return result


@operator
class ScatterElements(Operator):
    axis: int = 0

    def infer(self, x: Operand, indices: Operand, updates: Operand) -> TensorType:
        require_same_dtype(x, updates)
        check_element_indices(x, indices, self.axis)
        require_shape(updates, indices.shape, "the updates")
        return x

    def reference(self, x: Array, indices: Array, updates: Array) -> Array:
        result = x.copy()
        result[elements_index(x.shape, indices, self.axis)] = updates
        return result


@operator
class UnsortedSegmentSum(Operator):
    """Row i is the sum of the slices of x whose id is i. An id out of range drops its slice."""

    kinds: ClassVar[str] = "iuf"

    def infer(self, x: Operand, ids: Operand, count: Operand) -> TensorType:
        require_integers(ids, "the ids")
        if x.shape[: ids.rank] != ids.shape:
            raise ShapeError(f"ids {dims(ids.shape)} must match the first axes of {dims(x.shape)}")
        return x.with_shape((count.one_int(), *x.shape[ids.rank :]))

    def reference(self, x: Array, ids: Array, count: Array) -> Array:
        sums = np.zeros((count.item(), *x.shape[ids.ndim :]), x.dtype)
        kept = (ids >= 0) & (ids < len(sums))
        np.add.at(sums, ids[kept], x[kept])
        return sums
