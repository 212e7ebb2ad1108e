"""Operators that make a tensor from a description: a shape, a range, or another tensor's type."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ohai import limits
from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Operand, Operator, TensorType, dtypes
from ohai.ops.registry import operator
from ohai.ops.shapes import (
    broadcast,
    requested_shape,
    require_numbers,
    require_one_number,
    require_same_dtype,
    require_size,
    resolve_axis,
)
from ohai.sizes import between, count_of, has_symbols
from ohai.support.text import dims


@operator
class Shape(Operator):
    ignores_values: ClassVar[bool] = True

    def infer(self, x: Operand) -> TensorType:
        return TensorType(dtypes.INT32, (x.rank,))

    def reference(self, x: Array) -> Array:
        return np.array(x.shape, np.int32)


@operator
class Size(Operator):
    ignores_values: ClassVar[bool] = True

    def infer(self, x: Operand) -> TensorType:
        return TensorType(dtypes.INT32, ())

    def reference(self, x: Array) -> Array:
        return np.array(x.size, np.int32)


@operator
class Rank(Operator):
    """A float tensor's rank comes in its own type, as in MindSpore Lite."""

    ignores_values: ClassVar[bool] = True

    def infer(self, x: Operand) -> TensorType:
        return TensorType(x.dtype if x.dtype.kind == "f" else dtypes.INT32, (1,))

    def reference(self, x: Array) -> Array:
        return np.array([x.ndim], self.infer(Operand.of(x)).dtype)


class FilledLike(Operator):
    kinds: ClassVar[str] = "biuf"
    ignores_values: ClassVar[bool] = True
    filler: ClassVar[int]

    def infer(self, x: Operand) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return np.full(x.shape, self.filler, x.dtype)


@operator
class ZerosLike(FilledLike):
    filler: ClassVar[int] = 0


@operator
class OnesLike(FilledLike):
    filler: ClassVar[int] = 1


@operator
class Fill(Operator):
    kinds: ClassVar[str] = "biuf"

    def infer(self, value: Operand, shape: Operand) -> TensorType:
        require_one_number(value, "the value")
        return value.with_shape(requested_shape(shape))

    def reference(self, value: Array, shape: Array) -> Array:
        return np.full(shape.ravel().tolist(), value.reshape(()))


@operator
class FillV2(Operator):
    """Takes (shape, value). Fill's order is accepted too, where the types tell the two apart."""

    kinds: ClassVar[str] = "biuf"

    @staticmethod
    def shape_comes_first(first: TensorType, second: TensorType) -> bool:
        return first.dtype.kind in "iu" and first.rank == 1 and second.size == 1

    def infer(self, first: Operand, second: Operand) -> TensorType:
        if self.shape_comes_first(first, second):
            first, second = second, first
        return Fill().infer(first, second)

    def reference(self, first: Array, second: Array) -> Array:
        if self.shape_comes_first(Operand.of(first), Operand.of(second)):
            first, second = second, first
        return Fill().reference(first, second)


@operator
class ConstantOfShape(Operator):
    kinds: ClassVar[str] = "iu"

    data_type: int = 0
    value: tuple[float, ...] = ()

    def infer(self, shape: Operand) -> TensorType:
        if len(self.value) > 1:
            raise BadAttribute(f"value must hold one number, not {len(self.value)}")
        dtype = dtypes.from_id(self.data_type)
        if dtype.kind not in "biuf":
            raise BadAttribute(f"data_type must be a kind of number, not {dtypes.name(dtype)}")
        return TensorType(dtype, requested_shape(shape))

    def reference(self, shape: Array) -> Array:
        result = self.infer(Operand.of(shape))
        value = self.value[0] if self.value else 0.0
        if result.dtype.kind in "iu":  # As a float, the largest int32 has rounded out of range.
            extremes = np.iinfo(result.dtype)
            value = min(max(value, extremes.min), extremes.max)
        return np.full(result.shape, value, result.dtype)


@operator
class OneHot(Operator):
    """Takes (indices, depth, on, off), or as in ONNX (indices, depth, [off, on]).

    Negative indices count from the end only in the ONNX form. One out of range gives a row of off.
    """

    kinds: ClassVar[str] = "iuf"

    axis: int = 0

    def infer(
        self, indices: Operand, depth: Operand, on: Operand, off: Operand | None = None
    ) -> TensorType:
        require_numbers(on)
        require_same_dtype(on, off)
        require_one_number(depth, "the depth")
        if off is None:
            require_size(on, 2, "[off, on]")
        else:
            require_one_number(on, "the on value")
            require_one_number(off, "the off value")
        axis = resolve_axis(self.axis, indices.rank + 1)
        (count,) = map(_whole, depth.numbers())
        return on.with_shape((*indices.shape[:axis], count, *indices.shape[axis:]))

    def reference(self, indices: Array, depth: Array, *values: Array) -> Array:
        count, hot = int(depth.item()), indices.astype(np.int64)
        if len(values) == 1:
            off, on = values[0].ravel()
            hot = np.where(hot < 0, hot + count, hot)
        else:
            on, off = (value.reshape(()) for value in values)
        rows = np.where(hot[..., None] == np.arange(count), on, off)
        return np.asarray(np.moveaxis(rows, -1, self.axis))


def _whole(number: float) -> int:
    return math.floor(number) if number >= 0 else math.ceil(number)


def _step_counts(starts: Array, stops: Array, deltas: Array) -> Array:
    """How many elements each range has."""
    if not deltas.all():
        raise ShapeError("a range's delta must not be 0")
    with np.errstate(all="ignore"):
        if starts.dtype.kind == "f":  # In the range's own precision, 0.3 is three steps of 0.1.
            counts = np.ceil((stops - starts) / deltas).astype(np.float64)
        else:
            counts = -((starts.astype(object) - stops) // deltas.astype(object))
    counts = np.maximum(np.asarray(counts, np.float64), 0)
    if not np.isfinite(counts).all():
        raise ShapeError("a range's start, limit and delta must be finite")
    limits.tensor_bytes.check(int(counts.sum()) * starts.itemsize, "the byte size of a range")
    return np.asarray(counts, np.int64)


@operator
class Range(Operator):
    """From (start, limit, delta) as inputs; with fewer inputs, int32 from the attributes."""

    kinds: ClassVar[str] = ""
    float_size_inputs: ClassVar[tuple[int, ...]] = (0, 1, 2)

    d_type: int = 0
    start: int = 0
    limit: int = 0
    delta: int = 1

    def _bounds(self, *inputs: Operand | None) -> list[Array]:
        given = [operand for operand in inputs if operand is not None]
        if len(given) < 2:
            return [np.array(bound, np.int32) for bound in (self.start, self.limit, self.delta)]
        bounds = [operand.values().reshape(()) for operand in given]
        return [*bounds, np.ones_like(bounds[0])][:3]

    def infer(
        self,
        start: Operand | None = None,
        limit: Operand | None = None,
        delta: Operand | None = None,
    ) -> TensorType:
        given = [operand for operand in (start, limit, delta) if operand is not None]
        if len(given) > 1:
            require_same_dtype(*given)
            for operand in given:
                require_one_number(operand, "each of start, limit and delta")
            numbers = [number for operand in given for number in operand.numbers()]
            if has_symbols(numbers) and all(number % 1 == 0 for number in numbers):
                return given[0].with_shape((count_of(between(*map(math.floor, numbers))),))
        bounds = self._bounds(start, limit, delta)
        return TensorType(bounds[0].dtype, (int(_step_counts(*bounds)),))

    def reference(self, *inputs: Array) -> Array:
        start, limit, delta = self._bounds(*map(Operand.of, inputs))
        steps = np.arange(int(_step_counts(start, limit, delta)))
        return np.asarray(start + steps * delta, start.dtype)


@operator
class RaggedRange(Operator):
    """Several ranges end to end: where each row starts, then the values."""

    kinds: ClassVar[str] = "iuf"

    def infer(self, starts: Operand, stops: Operand, deltas: Operand) -> list[TensorType]:
        require_same_dtype(starts, stops, deltas)
        rows = broadcast(starts.shape, stops.shape, deltas.shape, (1,))
        if len(rows) != 1:
            raise ShapeError(f"the bounds must be scalars or vectors, not {dims(rows)}")
        total = int(_step_counts(starts.values(), stops.values(), deltas.values()).sum())
        return [TensorType(dtypes.INT32, (rows[0] + 1,)), starts.with_shape((total,))]

    def reference(self, *bounds: Array) -> list[Array]:
        starts, stops, deltas = np.broadcast_arrays(*map(np.ravel, bounds))
        counts = _step_counts(starts, stops, deltas)
        splits = np.concatenate([[0], counts.cumsum()])
        rows = np.arange(len(counts)).repeat(counts)
        values = starts[rows] + (np.arange(len(rows)) - splits[rows]) * deltas[rows]
        return [splits.astype(np.int32), values.astype(starts.dtype)]


@operator
class LinSpace(Operator):
    """`count` evenly spaced values, both ends included."""

    kinds: ClassVar[str] = "f"

    def infer(self, start: Operand, stop: Operand, count: Operand) -> TensorType:
        require_one_number(start, "the start")
        require_one_number(stop, "the stop")
        return start.with_shape((count.one_int(),))

    def reference(self, start: Array, stop: Array, count: Array) -> Array:
        return np.asarray(np.linspace(start.item(), stop.item(), count.item()), start.dtype)
