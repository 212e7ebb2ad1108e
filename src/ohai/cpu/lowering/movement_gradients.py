"""Gradients of the operators that slice and resample."""

from __future__ import annotations

import math

import numpy as np

from ohai.cpu.lowering.matmul import each_matrix
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.gemm import multiply_views
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.graph import Operand, dtypes
from ohai.ops.movement_gradients import ResizeGrad, StridedSliceGrad, spread

# A resize is undone by matrices that are mostly zeros, which is wasteful for longer axes.
_LONGEST_RESIZED_AXIS = 1024


@lowers(StridedSliceGrad)
def lower_slice_gradient(b: FragmentBuilder, op: StridedSliceGrad) -> None:
    dy, out = b.input(0, None), b.output(strided=True)
    copy(b, out, b.table(0, out.dtype))
    (region,) = op.forward().regions(Operand(out.dtype, out.shape), *b.operands[2:])
    for axis, indices in enumerate(region):
        out = out.along(axis, indices)
    copy(b, out, b.reshaped(dy, out.shape))


@lowers(ResizeGrad)
def lower_resize_gradient(b: FragmentBuilder, op: ResizeGrad) -> None:
    dy, dx = b.dense(b.input(0)), b.output()
    if max(*dy.shape[1:3], *dx.shape[1:3]) > _LONGEST_RESIZED_AXIS:
        raise NotNative
    # The axis that shrinks most goes first, so that what lies between is never the largest.
    first, second = sorted((1, 2), key=lambda axis: dx.shape[axis] / dy.shape[axis])
    between = b.temporary((*dy.shape[:first], dx.shape[first], *dy.shape[first + 1 :]))
    _spread(b, op, between, dy, first)
    _spread(b, op, dx, between, second)


def _spread(b: FragmentBuilder, op: ResizeGrad, dx: View, dy: View, axis: int) -> None:
    size, resized = int(dx.shape[axis]), int(dy.shape[axis])  # The matrix is for these alone.
    samples = op.forward().samples(size, resized)
    matrix = b.table(spread(np.eye(resized, dtype=dtypes.FLOAT32), 0, samples, size))
    outer, inner = math.prod(dy.shape[:axis]), math.prod(dy.shape[axis + 1 :])

    def product(out: View, left: View, right: View) -> None:
        multiply_views(b, out, left, right, Epilogue())

    views = dx.reshaped(outer, size, inner), matrix, dy.reshaped(outer, resized, inner)
    each_matrix(b, views, product, cycles=dx.size * resized / (2 * b.lanes))
