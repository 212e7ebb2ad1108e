"""Pooling."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.epilogue import activation
from ohai.cpu.lowering.shared.windows import window_words
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import IDENTITY, Function, apply
from ohai.cpu.steps.views import View
from ohai.graph import dtypes
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion, Pooling
from ohai.ops.windows import Window
from ohai.sizes import smaller
from ohai.support.integers import divide_up


@lowers(AvgPoolFusion, MaxPoolFusion)
def lower_pooling(b: FragmentBuilder, op: Pooling) -> None:
    if b.operands[0].dtype == dtypes.INT8 and not op.activation_type:
        _largest_bytes(b, op)
        return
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


def _largest_bytes(b: FragmentBuilder, op: Pooling) -> None:
    x, out = b.with_dense_rows(b.input(0, dtypes.INT8)), b.output(strided=True)
    window, rows, channels = op.window(x.shape), out.shape[0] * out.shape[1], out.shape[3]
    taps = math.prod(map(smaller, window.kernel, x.shape[1:3]))
    pixel_cycles = 10 + divide_up(channels, 4 * b.lanes) * taps
    tasks, rows_per_task = b.split(rows, out.shape[2] * pixel_cycles)
    b.emit(
        "int8_max_pool",
        tasks,
        x=x,
        out=out,
        window=window_words(window, x, out),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
    )
