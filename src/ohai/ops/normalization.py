"""Operators that rescale a tensor by its statistics, or by stored ones."""

from __future__ import annotations

import math
from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Format, Operand, Operator, Shape, TensorType
from ohai.ops.activation import activate, check_fused
from ohai.ops.attributes import ActivationType
from ohai.ops.registry import operator
from ohai.ops.shapes import require_same_dtype, require_size, resolve_axes, resolve_axis
from ohai.support.text import dims


def moments(x: Array, axes: Shape) -> tuple[Array, Array]:
    """The mean and the biased variance over `axes`, which are kept. Both are 0 over nothing."""
    count = max(1, math.prod(x.shape[axis] for axis in axes))
    # Summed in double: numpy adds along an outer axis one row at a time, which drifts in single.
    mean = (x.sum(axes, np.float64, keepdims=True) / count).astype(x.dtype)
    variance = np.square(x - mean).sum(axes, np.float64, keepdims=True) / count
    return mean, variance.astype(x.dtype)


def standardize(x: Array, mean: Array, variance: Array, epsilon: float) -> Array:
    return np.asarray((x - mean) / np.sqrt(variance + epsilon))


def _scale_and_shift(y: Array, gamma: Array | None, beta: Array | None, shape: Shape) -> Array:
    if gamma is not None:
        y *= gamma.reshape(shape)
    if beta is not None:
        y += beta.reshape(shape)
    return y


def _require_parameters(x: Operand, size: int, **parameters: Operand | None) -> None:
    require_same_dtype(x, *parameters.values())
    for role, parameter in parameters.items():
        if parameter is not None:
            require_size(parameter, size, f"{role} for {dims(x.shape)}")


def _channels(x: Operand) -> int:
    return x.shape[resolve_axis(-1, x.rank)]


class Normalization(Operator):
    kinds: ClassVar[str] = "f"
    flops_per_result: ClassVar[int] = 1


@operator
class BatchNorm(Normalization):
    """Caffe's form: stored statistics on the last axis, with no scale or offset."""

    epsilon: float = 0.0
    format: Format = Format.NCHW  # Ignored: the channels are always last.
    is_training: bool = False

    def infer(self, x: Operand, mean: Operand, variance: Operand) -> TensorType:
        _require_parameters(x, _channels(x), mean=mean, variance=variance)
        return x

    def reference(self, x: Array, mean: Array, variance: Array) -> Array:
        return standardize(x, mean.ravel(), variance.ravel(), self.epsilon)


@operator
class FusedBatchNorm(Normalization):
    """Stored statistics on the last axis. The four further outputs repeat the parameters."""

    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)

    epsilon: float = 1e-4
    momentum: float = 0.9
    mode: int = 0

    def infer(
        self, x: Operand, scale: Operand, offset: Operand, mean: Operand, variance: Operand
    ) -> list[TensorType]:
        channels = _channels(x)
        _require_parameters(x, channels, scale=scale, offset=offset, mean=mean, variance=variance)
        return [x, scale, offset, mean, variance]

    def reference(
        self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array
    ) -> list[Array]:
        y = standardize(x, mean.ravel(), variance.ravel(), self.epsilon)
        return [_scale_and_shift(y, scale, offset, x.shape[-1:]), scale, offset, mean, variance]


@operator
class LayerNormFusion(Normalization):
    """Statistics over all axes from `begin_norm_axis`. Gives the result, mean and variance."""

    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)

    begin_norm_axis: int = 0
    epsilon: float = 1e-5
    elementwise_affine: bool = False  # The number of inputs decides.
    begin_params_axis: int = 0

    def resolved_axes(self, rank: int) -> tuple[int, int]:
        """The first axis of the statistics, and the first of gamma and beta."""
        return resolve_axis(self.begin_norm_axis, rank), resolve_axis(self.begin_params_axis, rank)

    def infer(
        self, x: Operand, gamma: Operand | None = None, beta: Operand | None = None
    ) -> list[TensorType]:
        norm_axis, params_axis = self.resolved_axes(x.rank)
        _require_parameters(x, math.prod(x.shape[params_axis:]), gamma=gamma, beta=beta)
        statistic = x.with_shape(x.shape[:norm_axis])
        return [x, statistic, statistic]

    def reference(
        self, x: Array, gamma: Array | None = None, beta: Array | None = None
    ) -> list[Array]:
        norm_axis, params_axis = self.resolved_axes(x.ndim)
        mean, variance = moments(x, tuple(range(norm_axis, x.ndim)))
        y = standardize(x, mean, variance, self.epsilon)
        y = _scale_and_shift(y, gamma, beta, x.shape[params_axis:])
        return [y, mean.reshape(x.shape[:norm_axis]), variance.reshape(x.shape[:norm_axis])]


class ChannelGroupNorm(Normalization):
    """Statistics for each sample and group of adjacent channels; gamma and beta per channel."""

    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2)

    epsilon: float = 0.0
    layout: Format = Format.NCHW  # Not in the schema: the label of a 4-D input.

    def channel_axis(self, rank: int) -> int:
        return 3 if rank == 4 and self.layout == Format.NHWC else 1

    def groups(self, channels: int) -> int:
        return max(1, channels)

    def infer(
        self, x: Operand, gamma: Operand | None = None, beta: Operand | None = None
    ) -> TensorType:
        if x.rank < 2:
            raise ShapeError(f"the input must have a batch and channels, not {dims(x.shape)}")
        channels = x.shape[self.channel_axis(x.rank)]
        self.groups(channels)
        _require_parameters(x, channels, gamma=gamma, beta=beta)
        return x

    def reference(self, x: Array, gamma: Array | None = None, beta: Array | None = None) -> Array:
        if x.size == 0:
            return x
        axis = self.channel_axis(x.ndim)
        planar = np.moveaxis(x, axis, 1)
        channels = planar.shape[1]
        rows = planar.reshape(len(x), self.groups(channels), -1)
        y = standardize(rows, *moments(rows, (2,)), self.epsilon).reshape(len(x), channels, -1)
        y = _scale_and_shift(y, gamma, beta, (channels, 1))
        return np.moveaxis(y.reshape(planar.shape), 1, axis)


@operator
class InstanceNorm(ChannelGroupNorm):
    """Each channel is a group."""


@operator
class GroupNormFusion(ChannelGroupNorm):
    num_groups: int = 0
    epsilon: float = 1e-5
    affine: bool = True  # The number of inputs decides.

    def groups(self, channels: int) -> int:
        if self.num_groups < 1 or channels % self.num_groups:
            raise ShapeError(f"cannot divide {channels} channels into {self.num_groups} groups")
        return self.num_groups


@operator
class L2NormalizeFusion(Normalization):
    axis: tuple[int, ...] = ()
    epsilon: float = 0.0
    activation_type: ActivationType = ActivationType.NO_ACTIVATION

    @property
    def least_square_sum(self) -> float:
        return max(self.epsilon, 1e-6)

    def resolved_axes(self, rank: int) -> Shape:
        return resolve_axes(self.axis or range(rank), rank)

    def infer(self, x: Operand) -> TensorType:
        self.resolved_axes(x.rank)
        check_fused(self.activation_type, x)
        return x

    def reference(self, x: Array) -> Array:
        squares = np.square(x).sum(self.resolved_axes(x.ndim), keepdims=True)
        y = x / np.sqrt(np.maximum(squares, self.least_square_sum))
        return activate(np.asarray(y), self.activation_type)


@operator
class LpNormalization(Normalization):
    """A vector of zeros stays as it is."""

    axis: int = 0
    p: int = 0

    def infer(self, x: Operand) -> TensorType:
        resolve_axis(self.axis, x.rank)
        if self.p < 1:
            raise BadAttribute(f"p must be at least 1, not {self.p}")
        return x

    def reference(self, x: Array) -> Array:
        norm = (np.abs(x) ** self.p).sum(self.axis, keepdims=True) ** (1 / self.p)
        return np.asarray(x / np.where(norm == 0, 1, norm))


@operator
class LRN(Normalization):
    """Across the last axis. `alpha` is already divided by the size of the window."""

    growth: ClassVar[float] = 2
    depth_radius: int = 0
    bias: float = 0.0
    alpha: float = 0.0
    beta: float = 0.0
    norm_region: str = ""

    def infer(self, x: Operand) -> TensorType:
        _channels(x)
        if self.depth_radius < 0:
            raise BadAttribute(f"depth_radius must not be negative, and is {self.depth_radius}")
        return x

    def reference(self, x: Array) -> Array:
        squares = np.square(x)
        total = squares.copy()
        for distance in range(1, min(self.depth_radius + 1, x.shape[-1] if x.size else 0)):
            total[..., distance:] += squares[..., :-distance]
            total[..., :-distance] += squares[..., distance:]
        return np.asarray(x * (self.bias + self.alpha * total) ** -self.beta)
