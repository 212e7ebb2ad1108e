"""`Custom` nodes that MindSpore Lite's own passes make out of several ordinary ones."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute
from ohai.graph import Array, Operand, Shape, TensorType, dtypes
from ohai.ops.indexing import Gather
from ohai.ops.joining import concatenated
from ohai.ops.registry import CustomOperator, operator
from ohai.ops.shapes import (
    require_numbers,
    require_rank,
    require_shape,
    resolve_axis,
    with_size,
)
from ohai.ops.slicing import Split

# Where the axis lies in the C struct that describes a split, on a 64-bit target.
_SPLIT_AXIS_OFFSET = 144


@operator
class ShapeFusion(CustomOperator):
    """Per matrix, its product with the shape of x and a final 1. Each term is truncated."""

    def infer(self, x: Operand, *matrices: Operand) -> list[TensorType]:
        require_numbers(*matrices)
        for matrix in matrices:
            require_shape(matrix, (*matrix.shape[:-1], x.rank + 1), "a matrix")
        return [TensorType(dtypes.INT32, matrix.shape[:-1]) for matrix in matrices]

    def reference(self, x: Array, *matrices: Array) -> list[Array]:
        sizes = np.array([*x.shape, 1], np.float64)
        return [np.asarray(np.trunc(matrix * sizes).sum(-1), np.int32) for matrix in matrices]


def _summed_type(rows: TensorType) -> TensorType:
    require_rank(rows, 3, "what is summed")
    return rows.with_shape(with_size(rows.shape, 1, 1))


def _summed(rows: Array, axis: int = 1) -> Array:
    return np.asarray(rows.sum(axis, rows.dtype, keepdims=True))


@operator
class CastGatherReduceFusion(CustomOperator):
    """For each row of ids, the sum of the table's rows that it names."""

    kinds: ClassVar[str] = "iuf"

    def infer(self, table: Operand, ids: Operand, axis: Operand | None = None) -> TensorType:
        require_numbers(ids)
        return _summed_type(Gather().infer(table, Operand(dtypes.INT64, ids.shape), axis))

    def reference(self, table: Array, ids: Array, axis: Array | None = None) -> Array:
        return _summed(Gather().reference(table, ids.astype(np.int64), axis))


@operator
class ReduceConcatFusion(CustomOperator):
    """Sums each input over axis 1 and joins the sums on axis 2."""

    kinds: ClassVar[str] = "iuf"

    def infer(self, first: Operand, *others: Operand) -> TensorType:
        return concatenated(2, *map(_summed_type, (first, *others)))

    def reference(self, *parts: Array) -> Array:
        return np.concatenate([_summed(part) for part in parts], 2)


@operator
class SplitReduceConcatFusion(CustomOperator):
    """Sums consecutive runs along one axis. The attributes are a C struct and the runs' lengths."""

    kinds: ClassVar[str] = "iuf"

    def _runs(self, shape: Shape) -> tuple[int, list[int]]:
        """The axis, and the borders of the runs along it."""
        struct, sizes, *_ = *self.attr.values(), b"", b""
        if len(struct) < _SPLIT_AXIS_OFFSET + 4 or not sizes or len(sizes) % 4:
            raise BadAttribute("its attributes must be a split's parameters and its int32 sizes")
        axis = resolve_axis(np.frombuffer(struct, "<i4", 1, _SPLIT_AXIS_OFFSET).item(), len(shape))
        return axis, Split().borders(shape[axis], tuple(np.frombuffer(sizes, "<i4").tolist()))

    def infer(self, x: Operand) -> TensorType:
        axis, borders = self._runs(x.shape)
        return x.with_shape(with_size(x.shape, axis, len(borders) - 1))

    def reference(self, x: Array) -> Array:
        axis, borders = self._runs(x.shape)
        return np.concatenate(
            [_summed(run, axis) for run in np.split(x, borders[1:-1], axis)], axis
        )
