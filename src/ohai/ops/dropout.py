"""Dropout, which does nothing outside a training step, and its gradient."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.losses import require_alike
from ohai.ops.registry import operator


class _Dropping(Operator):
    kinds: ClassVar[str] = "f"

    keep_prob: float = 0.5

    def scale(self) -> float:
        """What a kept element is multiplied by, so that the mean stays the same."""
        if not 0 <= self.keep_prob <= 1:
            raise BadAttribute(f"keep_prob must be between 0 and 1, not {self.keep_prob}")
        return 1 / self.keep_prob if self.keep_prob else 0.0


class _Forward(_Dropping):
    """Gives the result, and a mask that is 1 where an element was kept."""

    def infer(self, x: Operand) -> list[TensorType]:
        self.scale()
        return [x, x]


@operator
class Dropout(_Forward):
    def reference(self, x: Array) -> list[Array]:
        return [x, np.ones_like(x)]


class TrainingDropout(_Forward):
    """What a Dropout node does in a training step."""

    primitive: ClassVar[str] = "Dropout"
    pure: ClassVar[bool] = False

    def reference(self, x: Array) -> list[Array]:
        draws = np.random.default_rng().random(x.shape, np.float32)
        mask = np.asarray(draws < self.keep_prob, x.dtype)
        return [x * mask * self.scale(), mask]


@operator
class DropoutGrad(_Dropping):
    keep_prob: float = 0.0

    def infer(self, dy: Operand, mask: Operand) -> TensorType:
        self.scale()
        require_alike(dy, mask=mask)
        return dy

    def reference(self, dy: Array, mask: Array) -> Array:
        return np.asarray(dy * mask.reshape(dy.shape) * self.scale())
