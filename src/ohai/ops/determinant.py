"""Determinants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from ohai.errors import ShapeError
from ohai.graph import Array, Operand, TensorType
from ohai.ops.registry import CustomOperator, operator


@operator
class Det(CustomOperator):
    """Of each matrix in the last two axes, worked out in float64."""

    custom_type: ClassVar[str] = "ohai.Det"
    kinds: ClassVar[str] = "f"
    growth: ClassVar[float] = 1.5

    def infer(self, x: Operand) -> TensorType:
        if x.rank < 2 or x.shape[-2] != x.shape[-1]:
            raise ShapeError(f"it takes square matrices, not {x}")
        return x.with_shape(x.shape[:-2])

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return 2 * inputs[0].size * inputs[0].shape[-1] // 3

    def reference(self, x: Array) -> Array:
        return np.asarray(np.linalg.det(x.astype(np.float64)), x.dtype)
