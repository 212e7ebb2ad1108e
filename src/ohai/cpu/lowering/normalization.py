"""The normalisations."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import Function, copy, elementwise
from ohai.cpu.steps.views import View
from ohai.ops.normalization import BatchNorm, ChannelGroupNorm, FusedBatchNorm, LayerNormFusion
from ohai.ops.shapes import inverse

_INVERSE_ROOT = Function(lib.FUNCTION_RSQRT)


@lowers(LayerNormFusion)
def lower_layer_norm(b: FragmentBuilder, op: LayerNormFusion) -> None:
    x = b.input(0)
    norm_axis, params_axis = op.resolved_axes(x.rank)
    out, length = b.output(over=x), math.prod(x.shape[norm_axis:])
    gamma, beta = b.vector(1), b.vector(2)
    mean, variance = (b.output(i) if i < len(b.types) else None for i in (1, 2))
    per_column = gamma is None or gamma.size == length
    parameters = {"gamma": gamma, "beta": beta} if per_column else {}
    normalize_rows(b, out, x, length, op.epsilon, mean=mean, variance=variance, **parameters)
    if gamma is not None and not per_column:
        shape = x.shape[params_axis:]
        _scale_and_shift(b, out, out, gamma.reshaped(*shape), beta and beta.reshaped(*shape))


def normalize_rows(
    b: FragmentBuilder, out: View, x: View, length: int, epsilon: float, **others: View | int | None
) -> None:
    rows = x.size // length
    tasks, rows_per_task = b.split(rows, 50 + length / 2)
    b.emit(
        "normalize",
        tasks,
        x=b.dense(x),
        out=out,
        rows=rows,
        length=length,
        rows_per_task=rows_per_task,
        epsilon=epsilon,
        **others,
    )


@lowers(ChannelGroupNorm)
def lower_group_norm(b: FragmentBuilder, op: ChannelGroupNorm) -> None:
    """Works in the layout that the data has, whichever the node names."""
    x = b.input(0)
    axis = op.channel_axis(x.rank)
    images, channels = x.shape[0], x.shape[axis]
    groups, pixels = op.groups(channels), x.size // (images * channels)
    gamma, beta = b.vector(1), b.vector(2)
    rest = [other for other in range(1, x.rank) if other != axis]
    is_planar = x.permuted((0, axis, *rest)).is_dense
    order = (0, axis, *rest) if is_planar else (0, *rest, axis)
    source = b.dense(x.permuted(order))
    out = b.output() if list(order) == sorted(order) else b.temporary(source.shape)
    if list(order) != sorted(order):
        b.result(out.permuted(inverse(order)))
    if is_planar:
        normalize_rows(b, out, source, x.size // (images * groups), op.epsilon)
        if gamma is not None:
            planes = out.reshaped(images, channels, pixels)
            shift = beta and beta.reshaped(channels, 1)
            _scale_and_shift(b, planes, planes, gamma.reshaped(channels, 1), shift)
        return

    shape = (images, pixels, channels)
    source, out = source.reshaped(*shape), out.reshaped(*shape)

    def group_means(values: View, reduction: int) -> View:
        """[images, 1, channels]."""
        width = channels // groups
        means = b.temporary((images, 1, channels))
        reduce(b, means, values, (1,), reduction, 1 / pixels)
        if width > 1:
            merged, by_group = (
                b.temporary((images, groups, 1)),
                means.reshaped(images, groups, width),
            )
            reduce(b, merged, by_group, (2,), lib.REDUCTION_SUM, 1 / width)
            copy(b, by_group, merged)
        return means

    elementwise(b, lib.OPERATION_SUBTRACT, out, source, group_means(source, lib.REDUCTION_SUM))
    variance = group_means(out, lib.REDUCTION_SUM_OF_SQUARES)
    _scale_and_shift(b, out, out, _factors(b, variance, op.epsilon, gamma), beta)


@lowers(BatchNorm, FusedBatchNorm)
def lower_batch_norm(b: FragmentBuilder, op: BatchNorm | FusedBatchNorm) -> None:
    x = b.with_dense_rows(b.input(0))
    *affine, mean, variance = (
        b.reshaped(b.input(i), x.shape[-1:]) for i in range(1, len(b.inputs))
    )
    gamma, beta = affine or (None, None)
    out = b.output(strided=True, over=x)
    elementwise(b, lib.OPERATION_SUBTRACT, out, x, mean)
    _scale_and_shift(b, out, out, _factors(b, variance, op.epsilon, gamma), beta)
    for index in range(1, len(b.types)):
        b.result(b.input(index), index)


def _factors(b: FragmentBuilder, variance: View, epsilon: float, gamma: View | None) -> View:
    factors = b.temporary(variance.shape)
    elementwise(b, lib.OPERATION_ADD, factors, variance, b.table(epsilon), then=_INVERSE_ROOT)
    if gamma is not None:
        elementwise(b, lib.OPERATION_MULTIPLY, factors, factors, gamma)
    return factors


def _scale_and_shift(
    b: FragmentBuilder, out: View, x: View, scale: View, shift: View | None
) -> None:
    if shift is None:
        elementwise(b, lib.OPERATION_MULTIPLY, out, x, scale)
    else:
        elementwise(b, lib.OPERATION_MULTIPLY_ADD, out, x, scale, shift)
