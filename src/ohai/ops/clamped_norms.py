"""A learning batch norm with the ReLU after it, and their gradient. No file holds either."""

from __future__ import annotations

import numpy as np

from ohai.graph import Array
from ohai.ops.normalization_gradients import BatchNormGrad, TrainingBatchNorm


class ClampedBatchNorm(TrainingBatchNorm):
    """Its result is clamped between 0 and `ceiling`."""

    ceiling: float

    def reference(self, x: Array, scale: Array, offset: Array, *stored: Array) -> list[Array]:
        y, *others = super().reference(x, scale, offset, *stored)
        return [np.clip(y, 0, self.ceiling), *others]


class ClampedBatchNormGrad(BatchNormGrad):
    """The last input is the norm's offset, from which it finds again what the clamp let through."""

    ceiling: float

    def reference(
        self, dy: Array, x: Array, scale: Array, mean: Array, variance: Array, *offset: Array
    ) -> list[Array]:
        factor = scale.ravel() / np.sqrt(variance.ravel() + self.epsilon)
        y = (x - mean.ravel()) * factor + offset[0].ravel()
        passed = np.where((y > 0) & (y <= self.ceiling), dy.reshape(x.shape), 0)
        return super().reference(passed, x, scale, mean, variance)
