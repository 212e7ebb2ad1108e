"""The geometry of a window, as kernels take it."""

from __future__ import annotations

from ohai.cpu.steps.views import View
from ohai.ops.windows import Window


def window_words(window: Window, x: View, out: View) -> tuple[int, ...]:
    """A `struct window`."""
    steps = *window.kernel, *window.stride, *window.dilation, *window.before
    return *x.shape[1:3], *window.output, *steps, *x.strides[:3], *out.strides[:3]


def lying_down(window: Window, *images: View) -> tuple[Window, list[View]]:
    """A signal that runs down images one pixel wide, turned to run along a row as kernels want."""
    if window.kernel[1] != 1 or window.before[1] != 0 or any(x.shape[2] != 1 for x in images):
        return window, list(images)
    turned = Window(*((across, down) for down, across in window))
    return turned, [x.permuted((0, 2, 1, 3)) for x in images]
