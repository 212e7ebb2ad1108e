"""Convolutions and dense layers on int8 activations and weights."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ohai.cpu.lowering.integer import panels, winograd
from ohai.cpu.lowering.integer.weights import Rescales, Weights, padding_pixel
from ohai.cpu.lowering.matmul import as_matrices
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.epilogue import activation
from ohai.cpu.lowering.shared.windows import lying_down, window_words
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import IDENTITY, apply
from ohai.cpu.steps.views import View
from ohai.graph import Array, dtypes
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.integer import IntegerLayer, IntegerProduct, QuantizedLayer
from ohai.ops.matmul import MatMulFusion
from ohai.ops.windows import Window
from ohai.sizes import exceeds, larger, pick, smaller
from ohai.support.integers import divide_up

_FIRST_CACHE_BYTES = 32 << 10
_MOST_BLOCK_ROWS = 256
# A sum of this many products of 9-bit numbers is exact in a float.
_MOST_DEPTHWISE_TAPS = 256


class _Windows(NamedTuple):
    """Any layer as a convolution. `x` has dense rows."""

    x: View
    window: Window
    groups: int = 1

    @staticmethod
    def of(b: FragmentBuilder, core: IntegerLayer, weights: int) -> _Windows:
        x, shape = b.input(0, dtypes.INT8), b.operands[weights].shape
        if isinstance(core, Conv2DFusion):
            window, groups = core.window(x.shape, shape), core.groups(x.shape, shape)
            return _Windows(b.with_dense_rows(x), window, groups)
        depth = shape[1]
        if isinstance(core, MatMulFusion):
            x, depth = as_matrices(x, core.transpose_a), shape[core.transpose_b]
        rows = x.size // depth
        x = b.with_dense_rows(b.reshaped(x, (1, 1, rows, depth)))
        return _Windows(x, Window((1, 1), (1, 1), (1, 1), (0, 0), (1, rows)))


@lowers(QuantizedLayer)
def lower_layer(b: FragmentBuilder, op: QuantizedLayer) -> None:
    x, window, groups = windows = _Windows.of(b, op.core, 1)
    if _is_depthwise(b, windows):
        _depthwise(b, op, x, window, Weights(b, 1, op.core, op.grids[1]))
        return
    weights = Weights(b, 1, op.core, op.grids[1], groups)
    if winograd.suits(b, window, weights):
        winograd.convolve(b, op, x, window, weights)
        return
    packed = panels.pack(b, weights)
    tables = Rescales.of(op, weights, packed.surplus)._asdict()
    shared = {"target": tables.pop("target"), "padding": op.grids[0].zero_point.item()}
    _multiply(b, b.output(), windows, weights, packed, tables, **shared)


@lowers(IntegerProduct)
def lower_product(b: FragmentBuilder, op: IntegerProduct) -> None:
    windows, weights = _Windows.of(b, op.core, 3), Weights(b, 3, op.core, op.grid)
    packed, out = panels.pack(b, weights), b.output()
    tables = {
        "start": weights.per_column("start", lambda: -packed.surplus(), dtypes.INT32),
        "total": weights.per_column("total", weights.totals, dtypes.FLOAT32),
        "scale": weights.per_column((op, "scale"), lambda: op.grid.scale, dtypes.FLOAT32),
        "bias": weights.per_column((op, "bias"), lambda: weights.bias, dtypes.FLOAT32),
    }
    grid = {"x_scale": b.input(1), "x_zero_point": b.input(2, dtypes.INT32)}
    _multiply(b, out, windows, weights, packed, tables, gives_floats=True, **grid)
    if (function := activation(op.core)) != IDENTITY:
        apply(b, function, out, out)


def _multiply(
    b: FragmentBuilder,
    out: View,
    windows: _Windows,
    weights: Weights,
    packed: panels.Panels,
    tables: dict[str, View],
    **others: Any,
) -> None:
    """`out` is dense. Each of `tables` has a row for each group."""
    x, window, groups = windows
    columns, channels = weights.columns, x.shape[3] // groups
    out = out.reshaped(x.shape[0], *window.output, groups * columns)
    rows, vector = math.prod(out.shape[:3]), panels.STEP_BYTES * b.lanes
    stride = (divide_up(packed.steps, b.lanes) + 1) * vector
    # It serves every group, so it is measured from the last one's start.
    extent = channels + sum(larger(0, (x.shape[i] - 1) * x.strides[i]) for i in range(3))

    def one_group(group: int) -> None:
        tiling = _tile(b, rows, packed, weights)
        room = divide_up(tiling.block_rows, b.lanes) * b.lanes
        b.emit(
            "int8_gemm",
            divide_up(rows, tiling.rows_per_task) * tiling.column_tasks,
            x=x.at(group * channels, axis=3),
            weights=packed.weights.at(group),
            extra_starts=packed.extra_starts.at(group),
            extra_offsets=packed.extra_offsets,
            extra_weights=packed.extra_weights,
            out=out.at(group * columns, axis=3),
            block=b.scratch((room, stride), dtypes.INT8),
            row_terms=b.scratch((room,), dtypes.INT32),
            sums=b.scratch((room, weights.panel_columns), dtypes.INT32),
            window=window_words(window, x, out),
            method=packed.method,
            steps=packed.steps,
            channels=channels,
            rows=rows,
            columns=columns,
            x_extent=extent,
            block_stride=stride,
            **{name: table.at(group) for name, table in tables.items()},
            **tiling._asdict(),
            **others,
        )

    b.loop(groups, one_group, parallel=groups >= 4 * b.threads)


class _Tiling(NamedTuple):
    rows_per_task: int
    panels_per_task: int
    column_tasks: int
    block_rows: int


def _tile(b: FragmentBuilder, rows: int, packed: panels.Panels, weights: Weights) -> _Tiling:
    """Tasks that split the columns each gather the same rows, so only few rows are split so."""
    columns = weights.panels * weights.panel_columns
    steps, tile_rows = packed.steps, panels.tile_rows(b.isa)
    row_cycles = columns * (steps / (1 + b.isa.multiplies_bytes) + 4) / b.lanes
    wanted = b.task_count(larger(rows, tile_rows) * row_cycles)
    by_columns = pick(exceeds(columns, 8 * rows), smaller(wanted, b.threads, weights.panels), 1)
    panels_per_task = divide_up(weights.panels, by_columns)
    column_tasks = divide_up(weights.panels, panels_per_task)
    row_tasks = pick(exceeds(b.threads, column_tasks), divide_up(wanted, column_tasks), 1)
    rows_per_task = divide_up(rows, row_tasks * tile_rows) * tile_rows

    # Each block is a pass over the weights, which is cheap only while they stay in the cache.
    row_bytes = steps * panels.STEP_BYTES
    is_cached = columns * row_bytes <= b.cache_bytes // 2
    room = _FIRST_CACHE_BYTES // 2 if is_cached else b.cache_bytes // 2
    most = min(max(room // (row_bytes + 24 * b.lanes), 4 * tile_rows), _MOST_BLOCK_ROWS)
    blocks = divide_up(rows_per_task, most)
    block_rows = divide_up(rows_per_task, blocks * tile_rows) * tile_rows
    return _Tiling(rows_per_task, panels_per_task, column_tasks, block_rows)


def _is_depthwise(b: FragmentBuilder, windows: _Windows) -> bool:
    return (
        windows.groups > 1
        and b.operands[1].shape[3] == 1
        and b.operands[1].shape[0] >= b.lanes
        and math.prod(windows.window.kernel) <= _MOST_DEPTHWISE_TAPS
    )


def _depthwise(
    b: FragmentBuilder, op: QuantizedLayer, x: View, window: Window, weights: Weights
) -> None:
    channels, taps, out = weights.columns, weights.depth, b.output(strided=True)
    if (repeats := channels // x.shape[3]) > 1:  # Each filter gets a channel of its own.
        x = b.dense(x).reshaped(*x.shape, 1).broadcast((*x.shape, repeats))
        x = b.dense(x).reshaped(*x.shape[:3], channels)

    def fill(table: Array) -> None:
        table[...] = weights.centred()[0, :channels].T

    window, (x, out) = lying_down(window, x, out)
    rows = out.shape[0] * out.shape[1]
    tasks, rows_per_task = b.split(rows, out.shape[2] * divide_up(channels, b.lanes) * taps)
    b.emit(
        "int8_depthwise",
        tasks,
        x=x,
        filter=weights.table("taps", (taps, channels), dtypes.FLOAT32, fill),
        out=out,
        window=window_words(window, x, out),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
        padding=padding_pixel(b, op, channels),
        **Rescales.of(op, weights)._asdict(),
    )
