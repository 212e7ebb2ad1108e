"""Sums, extremes and other folds along axes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, DType, Operand, Operator, Shape, TensorType
from ohai.ops.arithmetic import divide
from ohai.ops.attributes import ReduceMode
from ohai.ops.registry import operator
from ohai.ops.shapes import resolve_axis, without_axes
from ohai.support.text import dims

_MODES = set(ReduceMode)
_MODES_FOR_BOOL = {
    ReduceMode.ReduceAll,
    ReduceMode.ReduceMax,
    ReduceMode.ReduceMin,
    ReduceMode.ReduceProd,
}


@operator
class ReduceFusion(Operator):
    """Without axes it reduces all of them. A fold of no elements gives its identity."""

    kinds: ClassVar[str] = "biuf"

    keep_dims: bool = False
    mode: ReduceMode = ReduceMode.ReduceMean
    reduce_to_end: bool = False
    coeff: float = 0.0

    @property
    def multiplier(self) -> float:
        """The factor that the result is scaled by."""
        return self.coeff if self.reduce_to_end and self.coeff else 1.0

    def reduced_axes(self, x: TensorType, axes: Operand | None = None) -> Shape:
        """In ascending order."""
        given = () if axes is None else axes.ints()
        if not given or not x.rank:
            return tuple(range(x.rank))
        if not self.reduce_to_end:
            return tuple(sorted({resolve_axis(axis, x.rank) for axis in given}))
        if len(given) != 1:
            raise ShapeError(f"reduce_to_end starts at one axis, not at {dims(given)}")
        return tuple(range(resolve_axis(given[0], x.rank), x.rank))

    def infer(self, x: Operand, axes: Operand | None = None) -> TensorType:
        if self.mode not in _MODES:
            raise BadAttribute(f"mode {int(self.mode)} names no reduction")
        if x.dtype.kind == "b" and self.mode not in _MODES_FOR_BOOL:
            raise ShapeError(f"{ReduceMode(self.mode).name} cannot take {x}")
        reduced = self.reduced_axes(x, axes)
        if self.keep_dims and not self.reduce_to_end:
            return x.with_shape([1 if i in reduced else size for i, size in enumerate(x.shape)])
        return x.with_shape(without_axes(x.shape, reduced))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return inputs[0].size

    def reference(self, x: Array, axes: Array | None = None) -> Array:
        operands = [Operand.of(array) for array in (x, axes) if array is not None]
        result = _fold(self.mode, x, self.reduced_axes(*operands))
        if self.multiplier != 1:
            result = result * self.multiplier
        return np.asarray(result).astype(x.dtype, copy=False).reshape(self.infer(*operands).shape)


def _fold(mode: ReduceMode, x: Array, axes: Shape) -> Any:
    wide = _accumulator(x.dtype)
    match mode:
        case ReduceMode.ReduceMax:
            return x.max(axes, initial=_extremes(x.dtype)[0])
        case ReduceMode.ReduceMin:
            return x.min(axes, initial=_extremes(x.dtype)[1])
        case ReduceMode.ReduceAll:
            return x.all(axes)
        case ReduceMode.ReduceProd:
            return x.prod(axes, wide)
        case ReduceMode.ReduceSum:
            return x.sum(axes, wide)
        case ReduceMode.ReduceASum:
            return np.abs(x, dtype=wide).sum(axes)
        case ReduceMode.ReduceSumSquare:
            return np.square(x, dtype=wide).sum(axes)
        case ReduceMode.ReduceL2:
            return np.sqrt(np.square(x, dtype=wide).sum(axes))
        case ReduceMode.ReduceMean:
            count = math.prod(x.shape[axis] for axis in axes)
            return divide(x.sum(axes, wide), np.asarray(count, wide))


def _accumulator(dtype: DType) -> DType:
    """A type in which partial results of `dtype` neither overflow early nor stop growing."""
    if dtype.kind == "f":
        return np.promote_types(dtype, np.float32)
    return np.dtype(np.uint64 if dtype.kind == "u" else np.int64)


def _extremes(dtype: DType) -> tuple[float, float]:
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-math.inf, math.inf)


@operator
class All(Operator):
    kinds: ClassVar[str] = "b"

    keep_dims: int = 0

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return inputs[0].size

    def _reduction(self) -> ReduceFusion:
        return ReduceFusion(mode=ReduceMode.ReduceAll, keep_dims=bool(self.keep_dims))

    def infer(self, x: Operand, axes: Operand | None = None) -> TensorType:
        return self._reduction().infer(x, axes)

    def reference(self, x: Array, axes: Array | None = None) -> Array:
        return self._reduction().reference(x, axes)


@operator
class CumSum(Operator):
    kinds: ClassVar[str] = "iuf"
    flops_per_result: ClassVar[int] = 1

    exclusive: bool = False
    reverse: bool = False

    def infer(self, x: Operand, axis: Operand) -> TensorType:
        resolve_axis(axis.one_int(), x.rank)
        return x

    def reference(self, x: Array, axis: Array) -> Array:
        result = np.zeros(x.shape, x.dtype)
        terms, sums = (np.moveaxis(array, axis.item(), 0) for array in (x, result))
        if self.reverse:
            terms, sums = terms[::-1], sums[::-1]
        if self.exclusive:
            terms, sums = terms[:-1], sums[1:]
        sums[...] = terms.cumsum(0, _accumulator(x.dtype))
        return result
