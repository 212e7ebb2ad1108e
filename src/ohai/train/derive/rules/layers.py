"""Gradients of matrix products, convolutions and pools."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ohai.graph import Format, Shape
from ohai.ops.attributes import PadMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion, Pooling, pixel_counts
from ohai.ops.window_gradients import (
    AvgPoolGrad,
    Conv2DBackpropFilterFusion,
    Conv2DBackpropInputFusion,
    MaxPoolGrad,
)
from ohai.ops.windows import Window, same_window
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(MatMulFusion)
def _matmul(op: MatMulFusion, out: Results, a: Term, b: Term, *bias: Term) -> Gradients:
    a_batch, b_batch, rows, depth, columns = op.product(a.shape, b.shape)
    dbias = [out.dy.sum_to(term.shape) for term in bias]
    flip_a, flip_b = op.transpose_a, op.transpose_b or b.rank == 1
    a, b = (term.reshape((1, *term.shape)) if term.rank == 1 else term for term in (a, b))
    dy = out.dy.reshape((*np.broadcast_shapes(a_batch, b_batch), rows, columns))
    if a_batch and not b_batch and not flip_a:  # One tall product also sums over the batch.
        a, dy = a.rows(depth), dy.rows(columns)
    da = b.matmul(dy, flip_b, True) if flip_a else dy.matmul(b, False, not flip_b)
    db = dy.matmul(a, True, flip_a) if flip_b else a.matmul(dy, not flip_a, False)
    return [da.sum_to(a.shape), db.sum_to(b.shape), *dbias]


@gradient_of(FullConnection)
def _dense(op: FullConnection, out: Results, x: Term, w: Term, *bias: Term) -> Gradients:
    columns, depth = w.shape
    dy = out.dy.rows(columns)
    return dy.matmul(w), dy.matmul(x.rows(depth), transpose_a=True), dy.sum_to((columns,))


@gradient_of(Conv2DFusion)
def _convolution(op: Conv2DFusion, out: Results, x: Term, w: Term, *bias: Term) -> Gradients:
    geometry = _geometry(op.window(x.shape, w.shape), x.shape, w.shape, op.groups(x.shape, w.shape))
    dx = out.dy.apply(Conv2DBackpropInputFusion(**geometry), w, _channels_first(x))
    dw = out.dy.apply(Conv2DBackpropFilterFusion(**geometry), x, _channels_first(w))
    return dx, dw, out.dy.sum_to(out.y.shape[-1:])


@gradient_of(Conv2dTransposeFusion)
def _transposed_convolution(
    op: Conv2dTransposeFusion, out: Results, x: Term, w: Term, *bias: Term
) -> Gradients:
    """It is the adjoint of a convolution of dy, so x and dy change places."""
    window = op.window(x.shape, w.shape)._replace(output=(x.shape[1], x.shape[2]))
    count, height, width, channels = out.y.shape
    # Output padding may lie beyond the last tap, where only the bias reaches.
    reached = [min(n, window.reach(a) - window.before[a]) for a, n in enumerate((height, width))]
    dy = out.dy.crop((0, 0, 0, 0), (count, *reached, channels))
    geometry = _geometry(window, dy.shape, w.shape, op.groups(x.shape, w.shape))
    dx = dy.apply(Conv2DFusion(**geometry), w)
    dw = x.apply(Conv2DBackpropFilterFusion(**geometry), dy, _channels_first(w))
    return dx, dw, out.dy.sum_to((channels,))


def _geometry(window: Window, x_shape: Shape, w_shape: Shape, groups: int) -> dict[str, Any]:
    (top, left), (bottom, right) = window.before, window.after(x_shape[1:3])
    return {
        "format": Format.NHWC,
        "kernel_size": window.kernel,
        "stride": window.stride,
        "dilation": window.dilation,
        "pad_mode": PadMode.PAD,
        "pad_list": (top, bottom, left, right),
        "mode": 1,
        "group": groups,
        "in_channel": x_shape[3],
        "out_channel": w_shape[0],
    }


def _channels_first(term: Term) -> Term:
    count, height, width, channels = term.shape
    return term.builder.ints((count, channels, height, width))


@gradient_of(MaxPoolFusion)
def _max_pool(op: Pooling, out: Results, x: Term) -> Gradients:
    window = op.window(x.shape)
    same = same_window(x.shape[1:3], window.kernel, window.stride, window.dilation)
    if window == same and any(window.after(x.shape[1:3])):
        return x.apply(MaxPoolGrad(**_steps(window), pad_mode=PadMode.SAME), out.y, out.dy)
    return _through_padding(MaxPoolGrad, window, x, out.y, out.dy)


@gradient_of(AvgPoolFusion)
def _average_pool(op: Pooling, out: Results, x: Term) -> Gradients:
    """MindSpore Lite's gradient divides by the whole window even where part of it is padding."""
    window, dy = op.window(x.shape), out.dy
    shares = math.prod(window.kernel) / np.maximum(pixel_counts(window, x.shape[1:3]), 1)
    if (shares != 1).any():
        dy = dy * x.builder.constant(shares)
    return _through_padding(AvgPoolGrad, window, x, out.y, dy)


def _through_padding(
    primitive: type[MaxPoolGrad | AvgPoolGrad], window: Window, x: Term, y: Term, dy: Term
) -> Term:
    """The gradient primitives have no list of paddings, so x itself is padded."""
    widths = zip(window.before, window.after(x.shape[1:3]), strict=True)
    padded = x.pad([(0, 0), *widths, (0, 0)], float(np.finfo(np.float32).min))
    dx = padded.apply(primitive(**_steps(window), pad_mode=PadMode.VALID), y, dy)
    return dx.crop((0, *window.before, 0), x.shape)


def _steps(window: Window) -> dict[str, Any]:
    return {"kernel_size": window.kernel, "strides": window.stride, "format": Format.NHWC}
