"""Operators that rescale a tensor by its statistics, or by stored ones."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    Untranslatable,
    int64s,
)
from ohai.format.onnx.registry import FLOATS, rule
from ohai.format.onnx.rules.activation import fused
from ohai.format.onnx.rules.reduction import reduced
from ohai.graph import Shape
from ohai.ops import normalization as ops
from ohai.ops.layout import TO_NCHW, TO_NHWC


@rule(ops.BatchNorm, types=FLOATS)
def batch_norm(
    b: OnnxBuilder,
    op: ops.BatchNorm | ops.FusedBatchNorm,
    results: Results,
    x: OnnxTensor,
    mean: OnnxTensor,
    variance: OnnxTensor,
) -> Source:
    deviation = b.op("Sqrt", b.op("Add", b.reshape(variance, (-1,)), x.scalar(op.epsilon)))
    return b.op("Div", b.op("Sub", x, b.reshape(mean, (-1,))), deviation)


@rule(ops.FusedBatchNorm, types=FLOATS)
def fused_batch_norm(
    b: OnnxBuilder, op: ops.FusedBatchNorm, results: Results, x: OnnxTensor, *parameters: OnnxTensor
) -> list[Source]:
    standard = batch_norm(b, op, results, x, *parameters[2:])
    return [_scale_and_shift(b, standard, parameters[:2], (-1,)), *parameters]


@rule(ops.LayerNormFusion, types=FLOATS)
def layer_norm(
    b: OnnxBuilder, op: ops.LayerNormFusion, results: Results, x: OnnxTensor, *affine: OnnxTensor
) -> list[Source]:
    first, first_affine = op.resolved_axes(x.rank)
    axes, shape = tuple(range(first, x.rank)), x.dims[first_affine:]
    mean = reduced(b, "ReduceMean", x, axes)
    centred = b.op("Sub", x, mean)
    variance = reduced(b, "ReduceMean", b.op("Mul", centred, centred), axes)
    y: Source
    if affine and first == first_affine == x.rank - 1:
        terms = (b.reshape(term, shape) for term in affine)
        y = b.op("LayerNormalization", x, *terms, axis=-1, epsilon=float(op.epsilon))
    else:
        deviation = b.op("Sqrt", b.op("Add", variance, x.scalar(op.epsilon)))
        y = _scale_and_shift(b, b.op("Div", centred, deviation), affine, shape)
    return [y, *(b.op("Squeeze", statistic, int64s(axes)) for statistic in (mean, variance))]


@rule(ops.ChannelGroupNorm, types=FLOATS)
def group_norm(
    b: OnnxBuilder, op: ops.ChannelGroupNorm, results: Results, x: OnnxTensor, *affine: OnnxTensor
) -> Source:
    axis = op.channel_axis(x.rank)
    groups = op.groups(x.size(axis))
    planar = x if axis == 1 else b.transpose(x, TO_NCHW)
    rows = b.reshape(planar, (0, groups, -1))
    ones, zeros = np.ones(groups, x.dtype), np.zeros(groups, x.dtype)
    standard = b.op("InstanceNormalization", rows, ones, zeros, epsilon=float(op.epsilon))
    y: Source = b.op("Reshape", standard, b.op("Shape", planar))
    y = _scale_and_shift(b, y, affine, (-1,) + (1,) * (x.rank - 2))
    return y if axis == 1 else b.transpose(y, TO_NHWC)


@rule(ops.L2NormalizeFusion, types=FLOATS)
def l2_normalize(
    b: OnnxBuilder, op: ops.L2NormalizeFusion, results: Results, x: OnnxTensor
) -> Source:
    squares = reduced(b, "ReduceSum", b.op("Mul", x, x), op.resolved_axes(x.rank))
    norm = b.op("Sqrt", b.op("Max", squares, x.scalar(op.least_square_sum)))
    return fused(b, b.op("Div", x, norm), x, op.activation_type)


@rule(ops.LpNormalization, types=FLOATS)
def lp_normalization(
    b: OnnxBuilder, op: ops.LpNormalization, results: Results, x: OnnxTensor
) -> Source:
    powers = b.op("Pow", b.op("Abs", x), x.scalar(op.p))
    norm = b.op("Pow", reduced(b, "ReduceSum", powers, (op.axis,)), x.scalar(1 / op.p))
    return b.op("Div", x, b.op("Where", b.op("Equal", norm, x.scalar(0)), x.scalar(1), norm))


@rule(ops.LRN, types=FLOATS)
def local_response(b: OnnxBuilder, op: ops.LRN, results: Results, x: OnnxTensor) -> Source:
    """The bias is factored out, because OpenVINO cuts it to a whole number."""
    if x.rank != 4 or min(op.alpha, op.beta, op.bias) <= 0:
        raise Untranslatable("ONNX's LRN needs an image, and alpha, beta and bias above 0")
    size = 2 * min(op.depth_radius, x.size(3)) + 1
    factors = {"alpha": op.alpha * size / op.bias, "beta": float(op.beta), "bias": 1.0}
    y = b.op("LRN", b.transpose(x, TO_NCHW), size=size, **factors)
    y = y if op.bias == 1 else b.op("Mul", y, x.scalar(np.power(op.bias, -op.beta)))
    return b.transpose(y, TO_NHWC)


def _scale_and_shift(
    b: OnnxBuilder, y: Source, affine: Sequence[OnnxTensor], shape: Shape
) -> Source:
    for kind, term in zip(("Mul", "Add"), affine, strict=False):
        y = b.op(kind, y, b.reshape(term, shape))
    return y
