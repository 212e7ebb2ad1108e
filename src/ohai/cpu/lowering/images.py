"""Pooling and resizing."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.epilogue import activation
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import MOST_TABLE_ENTRIES, NotNative
from ohai.cpu.steps.strided import IDENTITY, Function, apply
from ohai.cpu.steps.views import View
from ohai.graph import Array, dtypes
from ohai.ops.image import Resize
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion, Pooling
from ohai.ops.windows import Window
from ohai.sizes import larger, smaller
from ohai.support.integers import divide_up


def window_words(window: Window, x: View, out: View) -> tuple[int, ...]:
    """A `struct window`."""
    steps = *window.kernel, *window.stride, *window.dilation, *window.before
    return *x.shape[1:3], *window.output, *steps, *x.strides[:3], *out.strides[:3]


@lowers(AvgPoolFusion, MaxPoolFusion)
def lower_pooling(b: FragmentBuilder, op: Pooling) -> None:
    x, averages = b.with_dense_rows(b.input(0)), isinstance(op, AvgPoolFusion)
    window, function = op.window(x.shape), activation(b.node.op)
    if (window.kernel, window.before, window.output) != (x.shape[1:3], (0, 0), (1, 1)):
        pool(b, b.output(strided=True), x, window, averages, function)
        return
    out = b.output()
    if averages:
        reduce(b, out, x, (1, 2), lib.REDUCTION_SUM, 1 / math.prod(window.kernel))
    else:
        reduce(b, out, x, (1, 2), lib.REDUCTION_MAXIMUM)
    if function != IDENTITY:
        apply(b, function, out, out)


def pool(
    b: FragmentBuilder, out: View, x: View, window: Window, averages: bool, function: Function
) -> None:
    rows, channels = out.shape[0] * out.shape[1], out.shape[3]
    taps = math.prod(map(smaller, window.kernel, x.shape[1:3]))
    tasks, rows_per_task = b.split(rows, out.shape[2] * (10 + divide_up(channels, b.lanes) * taps))
    b.emit(
        "pooling",
        tasks,
        x=x,
        out=out,
        window=window_words(window, x, out),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
        averages=averages,
        activation=function,
    )


@lowers(Resize)
def lower_resize(b: FragmentBuilder, op: Resize) -> None:
    x, out = b.dense(b.input(0)), b.output(strided=True)
    if larger(*out.shape[1:3]) > MOST_TABLE_ENTRIES:
        raise NotNative
    down, across = ((op, x.shape[axis], out.shape[axis]) for axis in (1, 2))
    rows, channels = out.shape[0] * out.shape[1], out.shape[3]
    taps = op.samples(1, 1).indices.shape[1]
    tasks, rows_per_task = b.split(rows, out.shape[2] * (4 + divide_up(channels, b.lanes) * taps))
    window = Window((1, 1), (1, 1), (1, 1), (0, 0), (out.shape[1], out.shape[2]))
    b.emit(
        "resize",
        tasks,
        x=x,
        row_indices=b.table_from(_indices, *down, dtype=dtypes.INT32),
        column_indices=b.table_from(_indices, *across, dtype=dtypes.INT32),
        row_weights=b.table_from(_weights, *down),
        column_weights=b.table_from(_weights, *across),
        out=out,
        line=b.scratch(x.shape[2:]),
        window=window_words(window, x, out),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
        taps=taps,
    )


def _indices(op: Resize, size_in: int, size_out: int) -> Array:
    return op.samples(size_in, size_out).indices


def _weights(op: Resize, size_in: int, size_out: int) -> Array:
    return op.samples(size_in, size_out).weights
