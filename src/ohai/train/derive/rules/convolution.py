"""Gradients of convolutions."""

from __future__ import annotations

from typing import Any

from ohai.graph import Format
from ohai.ops.attributes import PadMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.window_gradients import Conv2DBackpropFilterFusion, Conv2DBackpropInputFusion
from ohai.ops.windows import Window, paddings
from ohai.train.derive.lengths import example_of
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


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
