"""ONNX's quantised operators, computed in float so that they round exactly as ONNX does.

QuantDTypeCast rounds ties another way, so it is not used. The casts between a QuantizeLinear and
its DequantizeLinear cancel later.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from ohai.converter.algebra.arithmetic import clip, matmul, maximum, minimum, reduce, where
from ohai.converter.algebra.blocks import BlockMatrix
from ohai.converter.algebra.movement import along, arange, gather, size
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.convolution import conv
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import DType, dtypes
from ohai.ops.attributes import ReduceMode
from ohai.ops.unary import Round
from ohai.support.integers import divide_up

# float32 holds every whole number up to this.
_EXACT_SUM = 1 << 24
# The farthest that an 8-bit value lies from its zero point.
_WIDEST_STEP = 255


def _real(x: Tensor) -> Tensor:
    return x.cast(dtypes.FLOAT32)


def _spread(parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or zero point, to broadcast against `x`."""
    if block:
        return gather(_real(parameter), arange(0, size(x, axis)) / block, axis)
    if parameter.rank == 1 and parameter.shape != (1,):
        return along(_real(parameter), x.axis(axis), x.rank)
    return gather(_real(parameter), 0, 0) if parameter.rank == 1 else _real(parameter)


def _centred(q: Tensor, zero: Tensor | None, axis: int, block: int = 0) -> Tensor:
    return _real(q) if zero is None else _real(q) - _spread(zero, q, axis, block)


def _levels(scaled: Tensor, zero: Tensor | float, dtype: DType) -> Tensor:
    bounds = np.iinfo(dtype)
    return clip(scaled.apply(Round()) + zero, bounds.min, bounds.max).cast(dtype)


@rule("QuantizeLinear")
def quantize(node: SourceNode, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    node.ignore("saturate")  # It applies only to 8-bit floats, which are refused.
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    dtype = node.dtype("output_dtype", dtypes.UINT8 if zero is None else zero.dtype)
    offset = 0 if zero is None else _spread(zero, x, axis, block)
    return _levels(_real(x) / _spread(scale, x, axis, block), offset, dtype)


@rule("DequantizeLinear")
def dequantize(node: SourceNode, q: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    real = _in_blocks(q, scale, zero, axis, block) if block else None
    if real is None:
        real = _centred(q, zero, axis, block) * _spread(scale, q, axis, block)
    return real.cast(node.dtype("output_dtype", scale.dtype))


def _in_blocks(
    q: Tensor, scale: Tensor, zero: Tensor | None, axis: int, size: int
) -> Tensor | None:
    """A matrix of weights stays in its blocks."""
    if q.rank != 2 or q.dtype.itemsize != 1 or q.is_empty:
        return None
    zero = q.builder.constant(np.zeros((1, 1))) if zero is None else zero
    levels, scales, zeros = (x.move(axis, 1).data for x in (q, scale, zero))
    if levels is None or scales is None or zeros is None:
        return None
    return BlockMatrix(q.builder, q.value.name, levels, scales, zeros, size).whole().move(1, axis)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(node: SourceNode, x: Tensor) -> list[Tensor]:
    low = minimum(reduce(x, ReduceMode.ReduceMin, range(x.rank)), 0)
    span = maximum(reduce(x, ReduceMode.ReduceMax, range(x.rank)), 0) - low
    scale = where(span.equals(0), 1, span / 255)
    zero = _levels(-low / scale, 0, dtypes.UINT8)
    return [_levels(x / scale, _real(zero), dtypes.UINT8), scale, zero]


@rule("MatMulInteger")
def matmul_integer(
    node: SourceNode,
    a: Tensor,
    b: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
) -> Tensor:
    return matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1)).cast(dtypes.INT32)


@rule("ConvInteger")
def conv_integer(
    node: SourceNode,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
) -> Tensor:
    """The input channels go in parts, each with sums that float32 holds exactly."""
    x, w = _centred(x, x_zero, 1), _centred(w, w_zero, 0)
    channels, most = w.shape[1], _exact_channels(w)
    parts = [(x, w)]
    if channels > most:
        starts = np.arange(node["group"])[:, None] * channels
        spans = [
            np.arange(first, min(first + most, channels)) for first in range(0, channels, most)
        ]
        parts = [
            (gather(x, (starts + s).ravel().tolist(), 1), gather(w, s.tolist(), 1)) for s in spans
        ]
    # A device's fast convolution may be a little off.
    sums = (conv(node, *part).apply(Round()).cast(dtypes.INT32) for part in parts)
    return functools.reduce(Tensor.__add__, sums)


def _exact_channels(w: Tensor) -> int:
    """How many input channels may be summed at once, whatever the input."""
    channels = max(w.shape[1], 1)
    if w.data is None:
        return max(1, _EXACT_SUM // (_WIDEST_STEP**2 * max(1, math.prod(w.shape[2:]))))
    by_channel = np.abs(w.data).sum(tuple(range(2, w.rank)), np.float64) * _WIDEST_STEP
    for count in range(1, channels):
        most = divide_up(channels, count)
        if np.add.reduceat(by_channel, range(0, channels, most), 1).max(initial=0) <= _EXACT_SUM:
            return most
    return 1


@rule("QLinearMatMul")
def linear_matmul(node: SourceNode, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    y = matmul(_centred(a, a_zero, -2), _centred(b, b_zero, -1))
    factor = _spread(a_scale, y, -2) * _spread(b_scale, y, -1) / _spread(scale, y, -2)
    return _levels(y * factor, _spread(zero, y, -2), zero.dtype)


@rule("QLinearConv")
def linear_conv(node: SourceNode, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    biases = [_real(given) for given in bias if given is not None]
    y = conv(node, _centred(x, x_zero, 1), _centred(w, w_zero, 0), *biases)
    factor = _spread(x_scale, y, 1) * _spread(w_scale, y, 1) / _spread(scale, y, 1)
    return _levels(y * factor, _spread(zero, y, 1), zero.dtype)
