"""Operators that join several tensors into one."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import ShapeError
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.registry import operator
from ohai.ops.shapes import require_same_dtype, resolve_axis, with_size
from ohai.support.text import dims


def concatenated(axis: int, first: TensorType, *others: TensorType) -> TensorType:
    require_same_dtype(first, *others)
    axis = resolve_axis(axis, first.rank)
    length = first.shape[axis]
    for x in others:
        if x.rank != first.rank or with_size(x.shape, axis, first.shape[axis]) != first.shape:
            raise ShapeError(f"cannot join {dims(first.shape)} and {dims(x.shape)} on axis {axis}")
        length += x.shape[axis]
    return first.with_shape(with_size(first.shape, axis, length))


@operator
class Concat(Operator):
    joins_weights: ClassVar[bool] = True

    axis: int = 0

    def infer(self, first: Operand, *others: Operand) -> TensorType:
        return concatenated(self.axis, first, *others)

    def reference(self, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)


@operator
class Stack(Operator):
    axis: int = 0

    def infer(self, first: Operand, *others: Operand) -> TensorType:
        require_same_dtype(first, *others)
        axis = resolve_axis(self.axis, first.rank + 1)
        for x in others:
            if x.shape != first.shape:
                raise ShapeError(f"cannot stack {dims(first.shape)} and {dims(x.shape)}")
        return first.with_shape((*first.shape[:axis], 1 + len(others), *first.shape[axis:]))

    def reference(self, *parts: Array) -> Array:
        return np.stack(parts, self.axis)
