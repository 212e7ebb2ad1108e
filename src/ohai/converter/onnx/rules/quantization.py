"""ONNX's quantised operators. `shared.levels` says how their integers come to be a file's int8."""

from __future__ import annotations

import functools
import math
import sys

import numpy as np

from ohai.converter.algebra.arithmetic import matmul
from ohai.converter.algebra.blocks import BlockMatrix
from ohai.converter.algebra.movement import gather
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.convolution import conv
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.converter.onnx.rules.shared import levels
from ohai.converter.onnx.rules.shared.levels import as_float, centred, nearest, spread
from ohai.graph import dtypes
from ohai.ops.unary import Round
from ohai.support.integers import divide_up

# float32 holds every whole number up to this.
_EXACT_SUM = 1 << 24
# The farthest that an 8-bit value lies from its zero point.
_WIDEST_STEP = 255


@rule("QuantizeLinear")
def quantize(node: SourceNode, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    node.ignore("saturate")  # It applies only to 8-bit floats, which are refused.
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    dtype = node.dtype("output_dtype", dtypes.UINT8 if zero is None else zero.dtype)
    if not block:
        return levels.quantize(x, scale, zero, dtype, axis)
    offset = 0 if zero is None else spread(zero, x, axis, block)
    return nearest(as_float(x) / spread(scale, x, axis, block), offset, dtype)


@rule("DequantizeLinear")
def dequantize(node: SourceNode, q: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    axis, block = node.get("axis", 1), node.get("block_size", 0)
    if block:
        real = _in_blocks(q, scale, zero, axis, block)
    elif q.value in node.context.nibbles and q.rank == 2:
        real = _channels_as_blocks(q, scale, zero, axis)
    else:
        real = levels.dequantize(q, scale, zero, axis)
    if real is None:
        real = centred(q, zero, axis, block) * spread(scale, q, axis, block)
    return real.cast(node.dtype("output_dtype", scale.dtype))


def _in_blocks(
    q: Tensor, scale: Tensor, zero: Tensor | None, axis: int, size: int
) -> Tensor | None:
    """A matrix of weights stays in its blocks."""
    if q.rank != 2 or q.dtype.itemsize != 1 or q.is_empty:
        return None
    zero = q.builder.constant(np.zeros((1, 1))) if zero is None else zero
    stored, scales, zeros = (x.move(axis, 1).data for x in (q, scale, zero))
    if stored is None or scales is None or zeros is None:
        return None
    return BlockMatrix(q.builder, q.value.name, stored, scales, zeros, size).whole().move(1, axis)


def _channels_as_blocks(q: Tensor, scale: Tensor, zero: Tensor | None, axis: int) -> Tensor | None:
    """As int8, weights of 4 bits would take twice their space."""
    along_blocks = 1 - q.axis(axis)
    shape = [-1, 1] if along_blocks else [1, -1]
    zero = None if zero is None else reshape(zero, shape)
    return _in_blocks(q, reshape(scale, shape), zero, along_blocks, size=sys.maxsize)


@rule("DynamicQuantizeLinear")
def dynamic_quantize(node: SourceNode, x: Tensor) -> list[Tensor]:
    return levels.quantize_to_own_range(x)


@rule("MatMulInteger")
def matmul_integer(
    node: SourceNode,
    a: Tensor,
    b: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
) -> Tensor:
    def real(x: Tensor, scales: Tensor) -> Tensor | None:
        return matmul(x, levels.dequantize(b, scales, b_zero, -1)) if b.rank > 1 else None

    sums = matmul(centred(a, a_zero, -2), _whole_weights(b, b_zero, -1)).cast(dtypes.INT32)
    return levels.note_sums(sums, a, a_zero, real)


@rule("ConvInteger")
def conv_integer(
    node: SourceNode,
    x: Tensor,
    w: Tensor,
    x_zero: Tensor | None = None,
    w_zero: Tensor | None = None,
) -> Tensor:
    """The input channels go in parts, each with sums that float32 holds exactly."""

    def real(image: Tensor, scales: Tensor) -> Tensor | None:
        is_one = scales.number is not None  # A vector would lie along the width.
        return conv(node, image, levels.dequantize(w, scales, w_zero, 0)) if is_one else None

    image, channels = centred(x, x_zero, 1), w.shape[1]
    most = _exact_channels(centred(w, w_zero, 0))
    parts = [(image, w)]
    if channels > most:
        starts = np.arange(node["group"])[:, None] * channels
        spans = [
            np.arange(first, min(first + most, channels)) for first in range(0, channels, most)
        ]
        parts = [
            (gather(image, (starts + s).ravel().tolist(), 1), gather(w, s.tolist(), 1))
            for s in spans
        ]
    products = (conv(node, part, _whole_weights(own, w_zero, 0)) for part, own in parts)
    # A device's fast convolution may be a little off.
    sums = (product.apply(Round()).cast(dtypes.INT32) for product in products)
    return levels.note_sums(functools.reduce(Tensor.__add__, sums), x, x_zero, real)


def _whole_weights(w: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    """Less their zero points. Constant ones stay bytes in the file."""
    if w.data is None:
        return centred(w, zero, axis)
    return levels.dequantize(w, w.builder.constant(np.ones((), np.float32)), zero, axis)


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
    if _are_single(a_scale, a_zero, scale, zero):
        y = matmul(levels.dequantize(a, a_scale, a_zero), levels.dequantize(b, b_scale, b_zero, -1))
        return levels.quantize(y, scale, zero, zero.dtype)
    y = matmul(centred(a, a_zero, -2), _whole_weights(b, b_zero, -1))
    factor = spread(a_scale, y, -2) * spread(b_scale, y, -1) / spread(scale, y, -2)
    return nearest(y * factor, spread(zero, y, -2), zero.dtype)


@rule("QLinearConv")
def linear_conv(node: SourceNode, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    biases = [as_float(given) for given in bias if given is not None]
    if _are_single(x_scale, x_zero, scale, zero):
        image, weights = (
            levels.dequantize(x, x_scale, x_zero),
            levels.dequantize(w, w_scale, w_zero, 0),
        )
        y = conv(node, image, weights, *(given * (x_scale * w_scale) for given in biases))
        return levels.quantize(y, scale, zero, zero.dtype)
    y = conv(node, centred(x, x_zero, 1), _whole_weights(w, w_zero, 0), *biases)
    factor = spread(x_scale, y, 1) * spread(w_scale, y, 1) / spread(scale, y, 1)
    return nearest(y * factor, spread(zero, y, 1), zero.dtype)


def _are_single(*parameters: Tensor) -> bool:
    return all(parameter.number is not None for parameter in parameters)
