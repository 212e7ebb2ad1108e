"""Operators that rewrites make of a float operator and the conversions around it.

No file holds one. Each stays in integers, and rounds as a phone's kernel does.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ohai.errors import ShapeError
from ohai.graph import Array, Operand, Operator, Quantization, TensorType, dtypes
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.fixed_point import FixedPoint
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.quantization import quantize

IntegerLayer = Conv2DFusion | MatMulFusion | FullConnection
Arithmetic = AddFusion | SubFusion | MulFusion

EVERY_BYTE = np.arange(256, dtype=np.uint8)
# The bits of fraction that the terms of a sum have on their common grid.
HEADROOM = 20


def _as_floats(inputs: Sequence[Operand]) -> list[Operand]:
    return [Operand(dtypes.FLOAT32, x.shape) for x in inputs]


def _centred(q: Array, grid: Quantization) -> Array:
    """Doubles hold these whole numbers, and all their sums, exactly."""
    return np.asarray(q.astype(np.float64) - grid.along_axis(grid.zero_point, q.ndim))


class Rescaling(Operator):
    """`core` on whole numbers, taken to the grid `target`. Its activation can only clamp."""

    kinds: ClassVar[str] = "i"

    core: IntegerLayer | Arithmetic
    grids: tuple[Quantization, Quantization]  # Of the first two inputs.
    target: Quantization

    def infer(self, *inputs: Operand) -> TensorType:
        return self.core.infer(*_as_floats(inputs)).with_dtype(dtypes.INT8)

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return self.core.flops(inputs, result)

    @property
    def bounds(self) -> tuple[int, int]:
        """The lowest and highest int8 that the activation leaves."""
        kind = self.core.activation_type
        real = (Activation(activation_type=kind).bounds if kind else None) or (-np.inf, np.inf)
        low, high = quantize(np.array(real, np.float32), self.target, dtypes.INT8).tolist()
        return low, high

    def _unclamped(self, *whole: Array) -> Array:
        return self.core.replace(activation_type=ActivationType.NO_ACTIVATION).reference(*whole)

    def _on_grid(self, steps: Array) -> Array:
        return np.asarray(np.clip(steps + self.target.zero_point[0], *self.bounds), np.int8)


class QuantizedLayer(Rescaling):
    """Its inputs are int8, int8 weights, and an int32 bias on the grid of their products."""

    growth: ClassVar[float] = 2

    core: IntegerLayer

    @property
    def factors(self) -> FixedPoint:
        """For each column, or for all. A phone multiplies the scales in single precision."""
        product = self.grids[0].scale * self.grids[1].scale
        return FixedPoint.of(product.astype(np.float64) / self.target.scale)

    def reference(self, x: Array, weights: Array, bias: Array) -> Array:
        sums = self._unclamped(*map(_centred, (x, weights), self.grids)) + bias
        return self._on_grid(self.factors.times(sums))


class QuantizedArithmetic(Rescaling):
    core: Arithmetic

    @property
    def factors(self) -> list[FixedPoint]:
        """For each term of a sum, and then for the result."""
        left, right, step = (grid.scale.item() for grid in (*self.grids, self.target))
        if isinstance(self.core, MulFusion):
            return [FixedPoint.of(np.asarray(np.float32(left * right) / np.float32(step)))]
        common = 2 * max(left, right)
        factors = left / common, right / common, common / (step * (1 << HEADROOM))
        return [FixedPoint.of(np.array(factor)) for factor in factors]

    def reference(self, a: Array, b: Array) -> Array:
        *own, last = self.factors
        terms = list(map(_centred, (a, b), self.grids))
        for index, factor in enumerate(own):
            terms[index] = factor.times(terms[index] * (1 << HEADROOM))
        return self._on_grid(last.times(self._unclamped(*terms)))


class IntegerProduct(Operator):
    """A layer's float result, of int8 with its scale and zero point, int8 weights and a bias."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "i"

    core: IntegerLayer
    grid: Quantization  # Of the weights.

    def infer(self, q: Operand, scale: Operand, zero_point: Operand, *own: Operand) -> TensorType:
        return self.core.infer(*_as_floats([q, *own]))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return self.core.flops((inputs[0], *inputs[3:]), result)

    def reference(
        self, q: Array, scale: Array, zero_point: Array, weights: Array, bias: Array
    ) -> Array:
        x = (q.astype(np.float32) - np.float32(zero_point.item())) * np.float32(scale.item())
        return self.core.reference(x, self.grid.dequantize(weights), bias)


class LookUp(Operator):
    """`table` has the result for each byte, read as unsigned."""

    kinds: ClassVar[str] = "iu"
    flops_per_result: ClassVar[int] = 1

    table: Array

    def infer(self, x: Operand) -> TensorType:
        if x.dtype.itemsize != 1:
            raise ShapeError(f"the input must be bytes, not {x}")
        return x.with_dtype(self.table.dtype)

    def reference(self, x: Array) -> Array:
        return np.asarray(self.table[x.view(np.uint8)])
