"""Gradients of the normalisations."""

from __future__ import annotations

from ohai.ops import normalization
from ohai.ops.arithmetic import Maximum
from ohai.ops.normalization_gradients import BatchNormGrad, LayerNormGrad
from ohai.ops.unary import Rsqrt
from ohai.train.derive.lengths import Dims
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(normalization.FusedBatchNorm)
def _batch_norm(
    op: normalization.FusedBatchNorm,
    out: Results,
    x: Term,
    scale: Term,
    offset: Term,
    *stored: Term,
) -> Gradients:
    is_training = op.mode == 1
    # MindSpore Lite's kernel overwrites the variance that it is given, so that must be a copy.
    mean, variance = out.values[3:] if is_training else (stored[0], stored[1].apply(Maximum(), 0))
    primitive = BatchNormGrad(epsilon=op.epsilon, is_training=is_training)
    return x.builder.apply_many(primitive, [out.dy, x, scale, mean, variance, offset], 3)


@gradient_of(normalization.BatchNorm)
def _stored_batch_norm(
    op: normalization.BatchNorm, out: Results, x: Term, mean: Term, variance: Term
) -> Gradients:
    return out.dy * (variance.reshape(x.shape[-1:]) + op.epsilon).apply(Rsqrt())


@gradient_of(normalization.LayerNormFusion)
def _layer_norm(
    op: normalization.LayerNormFusion, out: Results, x: Term, *affine: Term
) -> Gradients:
    norm_axis, params_axis = op.resolved_axes(x.rank)
    gamma = affine[0] if affine else x.builder.ones(x.shape[params_axis:])
    _, mean, variance = out.values
    primitive = LayerNormGrad(begin_norm_axis=norm_axis, begin_params_axis=params_axis)
    # The primitive has no epsilon to speak of.
    return x.builder.apply_many(primitive, [x, out.dy, variance + op.epsilon, mean, gamma], 3)


@gradient_of(normalization.ChannelGroupNorm)
def _group_norm(
    op: normalization.ChannelGroupNorm, out: Results, x: Term, *affine: Term
) -> Gradients:
    axis = op.channel_axis(x.rank)
    count, channels = x.shape[0], x.shape[axis]
    groups = (
        channels if isinstance(op, normalization.InstanceNorm) else op.groups(x.type.shape[axis])
    )
    per_channel = (channels, *(1,) * (x.rank - 1 - axis))
    grouped: Dims
    if axis == 1:
        grouped, within = (count, groups, x.size // (count * groups)), [2]
    else:
        grouped, within = (count, x.size // (count * channels), groups, channels // groups), [1, 3]
    centred = x.reshape(grouped) - x.reshape(grouped).mean(within)
    reciprocal = ((centred * centred).mean(within) + op.epsilon).apply(Rsqrt())
    normalized = centred * reciprocal
    scaled = (out.dy * affine[0].reshape(per_channel) if affine else out.dy).reshape(grouped)
    dx = scaled - scaled.mean(within) - normalized * (scaled * normalized).mean(within)
    dgamma = (out.dy * normalized.reshape(x.shape)).sum_to(per_channel)
    return dx * reciprocal, dgamma, out.dy.sum_to(per_channel)


@gradient_of(normalization.L2NormalizeFusion)
def _l2_normalize(op: normalization.L2NormalizeFusion, out: Results, x: Term) -> Gradients:
    axes = op.resolved_axes(x.rank)
    squares = (x * x).sum(axes)
    along_y = (out.dy * out.y).sum(axes) * (squares > op.least_square_sum)
    return (out.dy - out.y * along_y) * squares.apply(Maximum(), op.least_square_sum).apply(Rsqrt())
