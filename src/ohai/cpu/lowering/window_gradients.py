"""Gradients of convolutions and pools."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.convolution import convolve_transposed, windows_of
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.deep_product import sum_of_products, sum_partials
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.formulas import compute, split_sum
from ohai.cpu.lowering.shared.windows import window_words
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.ops.window_gradients import (
    AvgPoolGrad,
    Conv2DBackpropFilterFusion,
    Conv2DBackpropInputFusion,
    MaxPoolGrad,
)
from ohai.ops.windows import Window
from ohai.support.integers import divide_up

_MOST_SUMMED_ROWS = 256


@lowers(Conv2DBackpropInputFusion)
def lower_input_gradient(b: FragmentBuilder, op: Conv2DBackpropInputFusion) -> None:
    dy, w, dx, forward = b.input(0), b.input(1), b.output(strided=True), op.forward()
    window = forward.window(dx.shape, w.shape)._replace(output=(dx.shape[1], dx.shape[2]))
    convolve_transposed(b, dx, dy, w, window, forward.groups(dx.shape, w.shape), Epilogue())


@lowers(Conv2DBackpropFilterFusion)
def lower_filter_gradient(b: FragmentBuilder, op: Conv2DBackpropFilterFusion) -> None:
    dy, x, dw = b.with_dense_rows(b.input(0)), b.with_dense_rows(b.input(1)), b.output()
    forward = op.forward()
    window, groups = forward.window(x.shape, dw.shape), forward.groups(x.shape, dw.shape)
    outputs, inputs = dw.shape[0] // groups, dw.shape[3]
    if groups > 1 and outputs == inputs == 1:
        _depthwise_filter_gradient(b, dw, dy, x, window)
        return
    patches = windows_of(b, x, window)

    def one_group(group: int) -> None:
        own = range(group * outputs, (group + 1) * outputs)
        filters, slopes = dw.along(0, own), dy.along(3, own)
        seen = patches.along(5, range(group * inputs, (group + 1) * inputs))
        if window.kernel == (1, 1) and inputs <= outputs:  # The narrower side is packed.
            sum_of_products(b, filters.reshaped(outputs, inputs), slopes, seen.at(0, 3).at(0, 3))
        else:
            sum_of_products(b, filters.permuted((1, 2, 3, 0)), seen, slopes)

    b.loop(groups, one_group, parallel=True)


def _depthwise_filter_gradient(
    b: FragmentBuilder, dw: View, dy: View, x: View, window: Window
) -> None:
    rows, channels = dy.shape[0] * dy.shape[1], dy.shape[3]
    row_cycles = dy.shape[2] * divide_up(channels, b.lanes) * math.prod(window.kernel)
    tasks, rows_per_task = split_sum(b, rows, row_cycles, _MOST_SUMMED_ROWS)
    partials = b.temporary((tasks, *window.kernel, channels))
    b.emit(
        "depthwise_filter_gradient",
        tasks,
        x=x,
        dy=dy,
        partials=partials,
        window=window_words(window, x, dy),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
    )
    copy(b, dw.at(0, axis=3), sum_partials(b, partials).permuted((2, 0, 1)))


@lowers(AvgPoolGrad, MaxPoolGrad)
def lower_pooling_gradient(b: FragmentBuilder, op: AvgPoolGrad | MaxPoolGrad) -> None:
    dy, dx = b.with_dense_rows(b.input(2)), b.output()
    x = b.dense(b.input(0)) if isinstance(op, MaxPoolGrad) else None
    window, plane = op.window(dx.shape), dx.shape[1:3]
    if x is None and (window.kernel, window.before, window.output) == (plane, (0, 0), (1, 1)):
        compute(b, lib.OPERATION_MULTIPLY, dy, 1 / math.prod(plane), out=dx)
        return
    images, taps = dx.shape[0], math.prod(map(min, window.kernel, plane))
    tasks, images_per_task = b.split(images, dy.size / images * taps / 2)
    b.emit(
        "pooling_gradient",
        tasks,
        x=x,
        dy=dy,
        dx=dx,
        window=window_words(window, dx, dy),
        channels=dx.shape[3],
        images=images,
        images_per_task=images_per_task,
    )
