"""TensorFlow's sparse tensors: a row of coordinates per value, and the dense shape."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType, dtypes
from ohai.ops.indexing import checked_indices, slices_index
from ohai.ops.registry import operator
from ohai.ops.reshaping import completed_shape
from ohai.ops.scatter import UnsortedSegmentSum
from ohai.ops.shapes import (
    requested_shape,
    require_integers,
    require_one_number,
    require_rank,
    require_same_dtype,
    require_shape,
    require_size,
)
from ohai.support.text import dims


def _dense_shape(indices: TensorType, shape: Operand) -> Shape:
    if indices.rank != 2 or not 0 < indices.shape[1] == shape.size:
        raise ShapeError(
            f"indices {dims(indices.shape)} are not rows of {shape.size} coordinates each"
        )
    return requested_shape(shape)


@operator
class SparseToDense(Operator):
    """Indices into a vector need no second axis, and one value may serve for all."""

    kinds: ClassVar[str] = "iu"

    def infer(
        self, indices: Operand, shape: Operand, values: Operand, default: Operand
    ) -> TensorType:
        rows = indices if indices.rank > 1 else indices.with_shape((indices.size, 1))
        require_one_number(default, "the default")
        require_same_dtype(values, default)
        if values.size != 1:
            require_size(values, rows.shape[0], "the values")
        return values.with_shape(_dense_shape(rows, shape))

    def reference(self, indices: Array, shape: Array, values: Array, default: Array) -> Array:
        dense = np.full(shape.ravel(), default.reshape(()))
        rows = indices.reshape(-1, dense.ndim)
        dense[slices_index(dense.shape, rows, from_end=False)] = values.ravel()
        return dense


@operator
class SparseFillEmptyRows(Operator):
    """Gives each empty row the default in its first column.

    The outputs are the indices and values in row order, which rows were empty, and where each
    given value went.
    """

    kinds: ClassVar[str] = "iu"

    def infer(
        self, indices: Operand, values: Operand, shape: Operand, default: Operand
    ) -> list[TensorType]:
        require_one_number(default, "the default")
        require_same_dtype(values, default)
        rows = _dense_shape(indices, shape)[0]
        given, rank = indices.shape
        require_shape(values, (given,), "the values")
        occupied = np.unique(checked_indices(indices.values()[:, 0], rows, from_end=False))
        total = given + rows - len(occupied)
        return [
            indices.with_shape((total, rank)),
            values.with_shape((total,)),
            TensorType(dtypes.BOOL, (rows,)),
            indices.with_shape((given,)),
        ]

    def reference(self, indices: Array, values: Array, shape: Array, default: Array) -> list[Array]:
        is_empty = np.ones(shape.flat[0], bool)
        is_empty[indices[:, 0]] = False
        added = np.zeros((np.count_nonzero(is_empty), indices.shape[1]), indices.dtype)
        added[:, 0] = np.flatnonzero(is_empty)
        all_indices = np.concatenate([indices, added])
        all_values = np.concatenate([values, default.repeat(len(added))])
        order = all_indices[:, 0].argsort(kind="stable")
        destinations = order.argsort()[: len(values)].astype(indices.dtype)
        return [all_indices[order], all_values[order], is_empty, destinations]


@operator
class SparseReshape(Operator):
    """The coordinates in the new shape, and that shape with its -1 worked out."""

    kinds: ClassVar[str] = "iu"

    def infer(self, indices: Operand, shape: Operand, new_shape: Operand) -> list[TensorType]:
        rank = len(self._target(_dense_shape(indices, shape), new_shape))
        return [indices.with_shape((indices.shape[0], rank)), new_shape.with_shape((rank,))]

    def reference(self, indices: Array, shape: Array, new_shape: Array) -> list[Array]:
        source = Operand.of(shape).ints()
        target = self._target(source, Operand.of(new_shape))
        offsets = np.ravel_multi_index(slices_index(source, indices, from_end=False), source)
        moved = np.stack(np.unravel_index(offsets, target), 1)
        return [moved.astype(indices.dtype), np.array(target, new_shape.dtype)]

    @staticmethod
    def _target(source: Shape, new_shape: Operand) -> Shape:
        target = completed_shape(new_shape.ints(), source)
        if not target:
            raise ShapeError(f"cannot reshape {dims(source)} to {dims(new_shape.ints())}")
        return target


@operator
class SparseSegmentSum(Operator):
    """Row i is the sum of the chosen rows of x whose segment id is i."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "iuf"

    def infer(self, x: Operand, indices: Operand, ids: Operand) -> TensorType:
        if not x.rank:
            raise ShapeError(f"{x} has no rows to choose from")
        require_integers(indices, "the indices")
        require_integers(ids, "the segment ids")
        require_rank(indices, 1, "the indices")
        require_shape(ids, indices.shape, "the segment ids")
        return x.with_shape((self._segments(ids.values()), *x.shape[1:]))

    def reference(self, x: Array, indices: Array, ids: Array) -> Array:
        count = self._segments(ids)
        rows = x[checked_indices(indices, len(x), from_end=False)]
        ids = checked_indices(ids, count, from_end=False)
        return UnsortedSegmentSum().reference(rows, ids, np.array(count))

    @staticmethod
    def _segments(ids: Array) -> int:
        return max(int(ids.max()) + 1, 0) if ids.size else 0
