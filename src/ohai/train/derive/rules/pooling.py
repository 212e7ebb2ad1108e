"""Gradients of pools."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ohai.graph import Format
from ohai.ops.arithmetic import Maximum
from ohai.ops.attributes import PadMode, RoundMode
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion, Pooling
from ohai.ops.window_gradients import AvgPoolGrad, MaxPoolGrad
from ohai.ops.windows import Window, paddings
from ohai.train.derive.lengths import Dim, example_of, larger, product
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.rules.reduction import shared_by_winners
from ohai.train.derive.terms import Term

Widths = list[tuple[Dim, Dim]]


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
