"""Batch normalisation as a training step computes it, and the gradients of the normalisations."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ohai.errors import ShapeError
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.losses import require_alike
from ohai.ops.registry import operator
from ohai.ops.shapes import require_same_dtype, require_size, resolve_axis

# LayerNormGrad has no attribute for it.
LAYER_NORM_EPSILON = 1e-12


def _per_channel(x: TensorType, **parameters: TensorType) -> TensorType:
    """The type of a value per channel, which each of `parameters` must match."""
    if x.rank == 0:
        raise ShapeError(f"the input needs a channel axis, and is {x}")
    channels = x.with_shape(x.shape[-1:])
    require_alike(channels, **parameters)
    return channels


def _rows(x: Array, axis: int = -1) -> Array:
    """`x` as a matrix whose rows hold the axes from `axis` on."""
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def _column_sums(x: Array) -> Array:
    """In double precision: numpy adds rows one by one, and a batch has many."""
    return np.asarray(x.sum(0, np.float64), x.dtype)


class TrainingBatchNorm(Operator):
    """A FusedBatchNorm node of `mode` 1 in a training step: it uses the batch's statistics.

    The outputs are y, the scale, the offset, the batch's mean and its biased variance.
    """

    primitive: ClassVar[str] = "FusedBatchNorm"
    kinds: ClassVar[str] = "f"

    epsilon: float = 0.0

    def infer(
        self, x: Operand, scale: Operand, offset: Operand, mean: Operand, variance: Operand
    ) -> list[TensorType]:
        channels = _per_channel(x, scale=scale, offset=offset, mean=mean, variance=variance)
        return [x, scale, offset, channels, channels]

    def reference(self, x: Array, scale: Array, offset: Array, *stored: Array) -> list[Array]:
        rows = _rows(x)
        count = max(len(rows), 1)
        mean = _column_sums(rows) / count
        centred = rows - mean
        variance = _column_sums(centred * centred) / count
        y = centred * (scale.ravel() / np.sqrt(variance + self.epsilon)) + offset.ravel()
        return [y.reshape(x.shape), scale, offset, mean, variance]


class VarianceCorrection(Operator):
    """What the variance of the batch `x` is multiplied by before it enters the stored one.

    MindSpore stores the unbiased variance, except for the rows of a matrix.
    """

    kinds: ClassVar[str] = "f"
    ignores_values: ClassVar[bool] = True

    def infer(self, x: Operand) -> TensorType:
        return x.with_shape(())

    def reference(self, x: Array) -> Array:
        count = math.prod(x.shape[:-1])
        return np.array(1 if x.ndim == 2 or count < 2 else count / (count - 1), x.dtype)


@operator
class BatchNormGrad(Operator):
    """Gives the gradients of x, the scale and the offset."""

    kinds: ClassVar[str] = "f"

    epsilon: float = 0.0
    is_training: bool = False  # Whether the statistics came from x, and so depend on it.

    def infer(
        self,
        dy: Operand,
        x: Operand,
        scale: Operand,
        mean: Operand,
        variance: Operand,
        unused: Operand | None = None,
    ) -> list[TensorType]:
        require_alike(x, dy=dy)
        channels = _per_channel(x, scale=scale, mean=mean, variance=variance)
        return [x, channels, channels]

    def reference(
        self, dy: Array, x: Array, scale: Array, mean: Array, variance: Array, *unused: Array
    ) -> list[Array]:
        reciprocal = 1 / np.sqrt(variance.ravel() + self.epsilon)
        normalized = (_rows(x) - mean.ravel()) * reciprocal
        dy = dy.reshape(normalized.shape)
        dscale, doffset = _column_sums(dy * normalized), _column_sums(dy)
        if self.is_training:
            dy = dy - (doffset + normalized * dscale) / len(dy)
        return [(dy * (scale.ravel() * reciprocal)).reshape(x.shape), dscale, doffset]


@operator
class LayerNormGrad(Operator):
    """Gives the gradients of x, gamma and beta. Note that the variance comes before the mean."""

    kinds: ClassVar[str] = "f"

    begin_norm_axis: int = 0
    begin_params_axis: int = 0

    def resolved_axes(self, rank: int) -> tuple[int, int]:
        """The first axis of the statistics, and that of gamma."""
        return resolve_axis(self.begin_norm_axis, rank), resolve_axis(self.begin_params_axis, rank)

    def infer(
        self, x: Operand, dy: Operand, variance: Operand, mean: Operand, gamma: Operand
    ) -> list[TensorType]:
        norm_axis, params_axis = self.resolved_axes(x.rank)
        require_alike(x, dy=dy)
        require_alike(x.with_shape(x.shape[:norm_axis]), variance=variance, mean=mean)
        require_same_dtype(x, gamma)
        require_size(gamma, math.prod(x.shape[params_axis:]), "gamma")
        return [x, gamma, gamma]

    def reference(
        self, x: Array, dy: Array, variance: Array, mean: Array, gamma: Array
    ) -> list[Array]:
        norm_axis, params_axis = self.resolved_axes(x.ndim)
        reciprocal = 1 / np.sqrt(variance.reshape(-1, 1) + LAYER_NORM_EPSILON)
        normalized = (_rows(x, norm_axis) - mean.reshape(-1, 1)) * reciprocal
        dy = _rows(dy.reshape(x.shape), params_axis)
        scaled = (dy * gamma.ravel()).reshape(normalized.shape)
        width = normalized.shape[1]
        projection = (scaled * normalized).sum(1, keepdims=True)
        dx = reciprocal * (
            scaled - (scaled.sum(1, keepdims=True) + normalized * projection) / width
        )
        dgamma = _column_sums(dy * normalized.reshape(dy.shape))
        return [dx.reshape(x.shape), *(d.reshape(gamma.shape) for d in (dgamma, _column_sums(dy)))]
