"""Gradients of the operators that move or resample data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.graph.evaluation import checked_type
from ohai.ops.attributes import CoordinateTransformMode, ResizeMethod
from ohai.ops.image import Resize, Samples
from ohai.ops.indexing import check_element_indices, elements_index
from ohai.ops.registry import CustomOperator, operator
from ohai.ops.reshaping import Reshape, Reshaping
from ohai.ops.shapes import require_rank, require_same_dtype, require_size, resolve_axis
from ohai.ops.slicing import StridedSlice, as_slices
from ohai.support.text import dims


@operator
class FlattenGrad(Reshaping):
    def infer(self, dy: Operand, shape: Operand) -> TensorType:
        return Reshape().infer(dy, shape)

    def reference(self, dy: Array, *shape: Array) -> Array:
        return Reshape().reference(dy, *shape)


@operator
class StridedSliceGrad(Operator):
    """Zeros of `shape`, with dy where StridedSlice would read."""

    kinds: ClassVar[str] = "iuf"

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def forward(self) -> StridedSlice:
        return StridedSlice(**self.attributes)

    def infer(
        self, dy: Operand, shape: Operand, begin: Operand, end: Operand, strides: Operand
    ) -> TensorType:
        x = Operand(dy.dtype, checked_type(dy.with_shape(shape.ints())).shape)
        (y,) = self.forward().infer(x, begin, end, strides)
        require_size(dy, y.size, "dy")
        return x

    def reference(self, dy: Array, shape: Array, *bounds: Array) -> Array:
        dx = np.zeros(Operand.of(shape).ints(), dy.dtype)
        (region,) = self.forward().regions(*map(Operand.of, (dx, *bounds)))
        dx[as_slices(region)] = dy.reshape(tuple(map(len, region)))
        return dx


@operator
class GatherDGradV2(CustomOperator):
    """Takes GatherD's inputs and then dy. The axis may instead be the attribute `dim`, as text."""

    kinds: ClassVar[str] = "iuf"

    def axis(self, rank: int, given: Sequence[Operand]) -> int:
        if given:
            return resolve_axis(given[0].one_int(), rank)
        try:
            return resolve_axis(int(self.attr["dim"]), rank)
        except (KeyError, ValueError):
            raise BadAttribute("the attribute dim must be a whole number, as text") from None

    def infer(
        self, x: Operand, second: Operand, third: Operand, fourth: Operand | None = None
    ) -> TensorType:
        *axis, indices, dy = (second, third) if fourth is None else (second, third, fourth)
        check_element_indices(x, indices, self.axis(x.rank, axis))
        require_same_dtype(x, dy)
        require_size(dy, indices.size, "dy")
        return x

    def reference(self, x: Array, *others: Array) -> Array:
        *given, indices, dy = others
        axis = self.axis(x.ndim, [Operand.of(array) for array in given])
        dx = np.zeros(x.shape, x.dtype)
        np.add.at(dx, elements_index(x.shape, indices, axis), dy.reshape(indices.shape))
        return dx


def spread(dy: Array, axis: int, samples: Samples, size: int) -> Array:
    """The adjoint of `resample`, back onto an axis of `size`."""
    rows = np.moveaxis(dy, axis, 0)
    dx = np.zeros((size, *rows.shape[1:]), dy.dtype)
    for row, indices, weights in zip(rows, *samples, strict=True):
        for index, weight in zip(indices, weights, strict=True):
            dx[index] += weight * row
    return np.moveaxis(dx, 0, axis)


@operator
class ResizeGrad(Operator):
    """The second input is what was resized, or else its height and width."""

    kinds: ClassVar[str] = "f"

    method: ResizeMethod = ResizeMethod.LINEAR
    align_corners: bool = False

    def forward(self) -> Resize:
        modes = CoordinateTransformMode
        mode = modes.ALIGN_CORNERS if self.align_corners else modes.ASYMMETRIC
        return Resize(method=self.method, coordinate_transform_mode=mode)

    def infer(self, dy: Operand, x: Operand) -> TensorType:
        if self.method not in (ResizeMethod.LINEAR, ResizeMethod.NEAREST):
            raise BadAttribute(f"method {int(self.method)} is not LINEAR or NEAREST")
        require_rank(dy, 4, "dy")
        return dy.with_shape((dy.shape[0], *self._plane(x), dy.shape[3]))

    def reference(self, dy: Array, x: Array) -> Array:
        plane = self._plane(Operand.of(x))
        if dy.size == 0:
            return np.zeros((len(dy), *plane, dy.shape[3]), dy.dtype)
        # The axis that shrinks most goes first, so that what lies between is never the largest.
        for _, axis in sorted((plane[axis - 1] / dy.shape[axis], axis) for axis in (1, 2)):
            size = plane[axis - 1]
            dy = spread(dy, axis, self.forward().samples(size, dy.shape[axis]), size)
        return dy

    @staticmethod
    def _plane(x: Operand) -> Shape:
        plane = x.shape[1:3] if x.rank == 4 else x.ints()
        if len(plane) != 2 or min(plane) < 1:
            raise ShapeError(f"{dims(plane)} is not a height and a width")
        return plane
