"""Gradients of matrix products, convolutions and pools."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ohai.graph import Format
from ohai.ops.arithmetic import Maximum
from ohai.ops.attributes import PadMode, RoundMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion, Pooling
from ohai.ops.window_gradients import (
    AvgPoolGrad,
    Conv2DBackpropFilterFusion,
    Conv2DBackpropInputFusion,
    MaxPoolGrad,
)
from ohai.ops.windows import Window, paddings
from ohai.train.derive.lengths import Dim, example_of, larger, product
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.rules.arithmetic import shared_by_winners
from ohai.train.derive.terms import Term

Widths = list[tuple[Dim, Dim]]


@gradient_of(MatMulFusion)
def _matmul(op: MatMulFusion, out: Results, a: Term, b: Term, *bias: Term) -> Gradients:
    dbias = [out.dy.sum_to(term.shape) for term in bias]
    flip_a, flip_b = op.transpose_a, op.transpose_b or b.rank == 1
    dy = out.dy.reshape((*out.y.shape, 1)) if flip_b and not op.transpose_b else out.dy
    a, b = (term.reshape((1, *term.shape)) if term.rank == 1 else term for term in (a, b))
    if a.rank > 2 and b.rank == 2 and not flip_a:  # One tall product also sums over the batch.
        a, dy = a.rows(b.shape[flip_b]), dy.rows(dy.shape[-1])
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
    window = op.window(x.type.shape, w.type.shape)
    geometry = _geometry(window, x, w, op.groups(x.type.shape, w.type.shape))
    if op.pad_mode == PadMode.SAME:  # Its padding follows the size.
        geometry["pad_mode"] = PadMode.SAME
    else:
        geometry["pad_list"] = sum(paddings(op.pad_list), ())
    dx = out.dy.apply(Conv2DBackpropInputFusion(**geometry), w, _channels_first(x))
    dw = out.dy.apply(Conv2DBackpropFilterFusion(**geometry), x, _channels_first(w))
    return dx, dw, out.dy.sum_to(out.y.shape[-1:])


@gradient_of(Conv2dTransposeFusion)
def _transposed_convolution(
    op: Conv2dTransposeFusion, out: Results, x: Term, w: Term, *bias: Term
) -> Gradients:
    """It is the adjoint of a convolution of dy, so x and dy change places."""
    window = op.window(x.type.shape, w.type.shape)
    window = window._replace(output=(x.type.shape[1], x.type.shape[2]))
    count, *plane, channels = out.y.shape
    # Output padding may lie beyond the last tap, where only the bias reaches.
    spare = [example_of(n) + window.before[a] - window.reach(a) for a, n in enumerate(plane)]
    reached = [size - max(beyond, 0) for size, beyond in zip(plane, spare, strict=True)]
    dy = out.dy.crop((0, 0, 0, 0), (count, *reached, channels))
    geometry = _geometry(window, dy, w, op.groups(x.type.shape, w.type.shape))
    dx = dy.apply(Conv2DFusion(**geometry), w)
    dw = x.apply(Conv2DBackpropFilterFusion(**geometry), dy, _channels_first(w))
    return dx, dw, out.dy.sum_to((channels,))


def _geometry(window: Window, x: Term, w: Term, groups: int) -> dict[str, Any]:
    x_shape, w_shape = x.type.shape, w.type.shape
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
    if op.global_:
        return shared_by_winners(x, out.y, out.dy, (1, 2))
    window = op.window(x.type.shape)
    if op.pad_mode == PadMode.SAME or _is_padded_as_same(op, window):
        return x.apply(MaxPoolGrad(**_steps(window), pad_mode=PadMode.SAME), out.y, out.dy)
    return _through_padding(MaxPoolGrad, window, _widths(op, x, out.y), x, out.y, out.dy)


def _is_padded_as_same(op: Pooling, window: Window) -> bool:
    halves = tuple(((size - 1) // 2, size // 2) for size in window.kernel)
    return window.stride == (1, 1) and paddings(op.pad) == halves


@gradient_of(AvgPoolFusion)
def _average_pool(op: Pooling, out: Results, x: Term) -> Gradients:
    """MindSpore Lite's gradient divides by the whole window even where part of it is padding."""
    if op.global_:
        return (out.dy / product(x.shape[1:3])).broadcast_to(x.shape)
    window, widths, dy = op.window(x.type.shape), _widths(op, x, out.y), out.dy
    if any(pair != (0, 0) for pair in widths):
        whole_windows = AvgPoolFusion(**_steps(window), pad_mode=PadMode.VALID)
        filled = x.builder.ones((1, *x.shape[1:3], 1)).pad(widths).apply(whole_windows)
        dy = dy / filled.apply(Maximum(), 1 / math.prod(window.kernel))
    return _through_padding(AvgPoolGrad, window, widths, x, out.y, dy)


def _widths(op: Pooling, x: Term, y: Term) -> Widths:
    """The padding on each axis of x with which a pool's windows all fit."""
    window, widths = op.window(x.type.shape), Widths()
    for axis, (before, after) in enumerate(paddings(op.pad)):
        size, kernel = x.shape[axis + 1], window.kernel[axis]
        reach = (y.shape[axis + 1] - 1) * window.stride[axis] + kernel
        if op.pad_mode == PadMode.SAME:
            total = larger(reach - size, 0)
            widths.append((total // 2, total - total // 2))
        elif op.round_mode == RoundMode.FLOOR and before + example_of(size) + after >= kernel:
            widths.append((before, after))
        else:
            widths.append((before, larger(reach - size - before, 0)))
    return [(0, 0), *widths, (0, 0)]


def _through_padding(
    primitive: type[MaxPoolGrad | AvgPoolGrad],
    window: Window,
    widths: Widths,
    x: Term,
    y: Term,
    dy: Term,
) -> Term:
    """The gradient primitives have no list of paddings, so x itself is padded."""
    padded = x.pad(widths, float(np.finfo(np.float32).min))
    dx = padded.apply(primitive(**_steps(window), pad_mode=PadMode.VALID), y, dy)
    return dx.crop([before for before, _ in widths], x.shape)


def _steps(window: Window) -> dict[str, Any]:
    return {"kernel_size": window.kernel, "strides": window.stride, "format": Format.NHWC}
