"""Normalisation layers."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import mean, reduce, scale, sqrt, total, where
from ohai.converter.algebra.movement import expand, full, size, size_list, sizes
from ohai.converter.algebra.reshaping import merge, reshape, reshape_like
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.algebra.windows import Axis, taps
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.ops.arithmetic import PowFusion
from ohai.ops.attributes import ReduceMode
from ohai.ops.layout import TO_NHWC
from ohai.ops.normalization import LRN, InstanceNorm, LayerNormFusion


def _moments(x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
    centre = mean(x, axes, keep=True)
    return centre, mean((x - centre) * (x - centre), axes, keep=True)


@rule("BatchNormalization")
def batch_norm(
    node: SourceNode, x: Tensor, gamma: Tensor, beta: Tensor, centre: Tensor, variance: Tensor
) -> list[Tensor]:
    node.ignore("is_test", "spatial")  # The parameters' shapes tell as much as `spatial` does.
    momentum, running = node["momentum"], []
    if node.get("training_mode"):
        stored = centre, variance
        others = [axis for axis in range(x.rank) if axis != 1]
        centre, variance = (reshape(moment, [-1]) for moment in _moments(x, others))
        pairs = zip(stored, (centre, variance), strict=True)
        running = [old * momentum + new * (1 - momentum) for old, new in pairs]
    factor = gamma / sqrt(variance + node["epsilon"])
    return [scale(x, factor, beta - centre * factor, min(1, x.rank - 1)), *running]


def _instance_norm(x: Tensor, gamma: Tensor, beta: Tensor, epsilon: float) -> Tensor:
    image = x if x.rank == 4 else merge(x, 1, 1, x.rank - 2, 0)
    return reshape_like(x.builder.emit(InstanceNorm(epsilon=epsilon), image, gamma, beta), x)


@rule("InstanceNormalization")
def instance_norm(node: SourceNode, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return _instance_norm(x, gamma, beta, node["epsilon"])


@rule("GroupNormalization")
def group_norm(node: SourceNode, x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    node.ignore("stash_type")
    count = node["num_groups"]
    groups = reshape(x, [size(x, 0), count, -1])
    if node.version < 21:  # One scale for each group, not each channel.
        return reshape_like(_instance_norm(groups, gamma, beta, node["epsilon"]), x)
    ones, zeros = (full(node.builder, [count], number, x.dtype) for number in (1, 0))
    normalized = reshape_like(_instance_norm(groups, ones, zeros, node["epsilon"]), x)
    return scale(normalized, gamma, beta, 1)


@rule("LayerNormalization")
def layer_norm(
    node: SourceNode, x: Tensor, gamma: Tensor, beta: Tensor | None = None
) -> list[Tensor]:
    node.ignore("stash_type")
    return layer_normalized(x, gamma, beta, node["axis"], node["epsilon"])


def layer_normalized(
    x: Tensor, gamma: Tensor, beta: Tensor | None, axis: int, epsilon: float
) -> list[Tensor]:
    """The result, the mean and the inverse of the deviation."""
    axis = x.axis(axis)
    centre, variance = _moments(x, list(range(axis, x.rank)))
    inverse_deviation = 1 / sqrt(variance + epsilon)
    beta = full(x.builder, sizes(gamma), 0, x.dtype) if beta is None else beta
    if max(gamma.rank, beta.rank) > x.rank - axis:
        return [(x - centre) * inverse_deviation * gamma + beta, centre, inverse_deviation]
    y = x.builder.emit(
        LayerNormFusion(
            begin_norm_axis=axis, begin_params_axis=axis, epsilon=epsilon, elementwise_affine=True
        ),
        x,
        *(expand(parameter, size_list(x)[axis:]) for parameter in (gamma, beta)),
    )
    return [y, centre, inverse_deviation]


@rule("RMSNormalization")
def rms_norm(node: SourceNode, x: Tensor, gamma: Tensor) -> Tensor:
    node.ignore("stash_type")
    return rms_normalized(x, gamma, node["axis"], node["epsilon"])


def rms_normalized(x: Tensor, gamma: Tensor, axis: int, epsilon: float) -> Tensor:
    return x / root_mean_square(x, axis, epsilon) * gamma


def root_mean_square(x: Tensor, axis: int, epsilon: float) -> Tensor:
    return sqrt(mean(x * x, range(x.axis(axis), x.rank), keep=True) + epsilon)


@rule("LpNormalization")
def lp_norm(node: SourceNode, x: Tensor) -> Tensor:
    """Not L2NormalizeFusion, whose epsilon cannot be under 1e-6."""
    mode = ReduceMode.ReduceL2 if node.choice("p", 2, 1) == 2 else ReduceMode.ReduceASum
    norm = reduce(x, mode, [node["axis"]], keep=True)
    return x / where(norm.equals(0), 1, norm)


@rule("LRN")
def local_response(node: SourceNode, x: Tensor) -> Tensor:
    span, beta, bias = node["size"], node["beta"], node["bias"]
    alpha = node["alpha"] / span
    if x.rank == 4 and span % 2:
        image = x.transpose(TO_NHWC)
        y = node.builder.emit(LRN(depth_radius=span // 2, bias=bias, alpha=alpha, beta=beta), image)
        return y.viewed(TO_NHWC)
    sums = total(taps(x * x, 1, Axis(span, before=(span - 1) // 2, after=span // 2), 0), [2])
    base: Tensor = sums * alpha + bias
    return x * base.combine(PowFusion(), -beta)
