"""The geometry of a window, as kernels take it."""

from __future__ import annotations

from ohai.cpu.steps.views import View
from ohai.ops.windows import Window


def window_words(window: Window, x: View, out: View) -> tuple[int, ...]:
    """A `struct window`."""
    steps = *window.kernel, *window.stride, *window.dilation, *window.before
    return *x.shape[1:3], *window.output, *steps, *x.strides[:3], *out.strides[:3]
