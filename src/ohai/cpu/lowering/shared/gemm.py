"""The matrix product that dense layers, convolutions and recurrent layers all come down to."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import MOST_TABLE_ENTRIES, NotNative, Steps
from ohai.cpu.steps.strided import copy, elementwise
from ohai.cpu.steps.views import View, collapse
from ohai.graph import Array, DType, dtypes
from ohai.sizes import between, exceeds, larger, pick, smaller
from ohai.support.integers import divide_up

# Whole tiles of both heights, six and four.
_TILE_ROWS = 12
# Up to this many rows, widening compact weights for each row beats widening a panel for all.
_MOST_LONE_ROWS = 3
# Fewer weights stay in the cache anyway, and are quicker as float32.
_LEAST_HALVED = 1 << 16
# Under a lower peak, most weights would be subnormal.
_HALVED_PEAKS = 2.0**-10, float(np.finfo(np.float16).max)


class Weights(NamedTuple):
    """The right side of a product: in panels, or with `row_stride` as it lies."""

    data: View
    columns: int
    format: int = lib.WEIGHTS_FLOAT
    scale: View | None = None
    shift: View | None = None
    row_stride: int = 0


def panel_count(columns: int, lanes: int) -> int:
    return larger(1, divide_up(columns, lanes) // 2)


def padded_columns(columns: int, lanes: int) -> int:
    return divide_up(columns, lanes) * lanes


def nest(view: View, axes: slice) -> tuple[int, ...] | None:
    """Some axes of a view as a `struct nest`, if three loops are enough."""
    sizes, (strides,) = collapse(view.shape[axes], view.strides[axes])
    if len(sizes) > 3:
        return None
    return *([1, 1, *sizes][-2:]), *([0, 0, 0, *strides][-3:])


def emit_pack(steps: Steps, out: View, matrix: View) -> None:
    """`matrix` is [depth..., columns]."""
    columns = matrix.shape[-1]
    depth, offsets = matrix.size // columns, nest(matrix, slice(-1))
    if offsets is None:
        raise NotNative
    tasks, panels = steps.split(panel_count(columns, steps.lanes), depth * steps.lanes)
    steps.emit(
        "pack",
        tasks,
        b=matrix,
        out=out,
        depth=depth,
        columns=columns,
        depth_offsets=offsets,
        column_stride=matrix.strides[-1],
        panels_per_task=panels,
    )


def packed_size(matrix: View, lanes: int) -> int:
    return math.prod(matrix.shape[:-1]) * padded_columns(matrix.shape[-1], lanes)


def pack(b: FragmentBuilder, matrix: View) -> Weights:
    """`matrix` is [depth..., columns]. A constant is packed once, and anything else in each run."""
    shape = (packed_size(matrix, b.lanes),)
    data = b.derived(matrix, shape, "panels", emit_pack, kept_as=panel_type(b, matrix))
    return float_panels(data, matrix.shape[-1])


def float_panels(data: View, columns: int) -> Weights:
    is_half = data.dtype == dtypes.FLOAT16
    return Weights(data, columns, lib.WEIGHTS_HALF if is_half else lib.WEIGHTS_FLOAT)


def panel_type(b: FragmentBuilder, matrix: View) -> DType:
    """float16 where that is allowed, for large weights that lie well within its range."""
    values = b.values_of(matrix) if b.fp16 else None
    if values is None or values.size < _LEAST_HALVED:
        return dtypes.FLOAT32
    peak = b.remember([matrix], "peak", lambda: float(max(-values.min(), values.max())))
    return dtypes.FLOAT16 if _HALVED_PEAKS[0] <= peak <= _HALVED_PEAKS[1] else dtypes.FLOAT32


def multiply(
    b: FragmentBuilder, out: View, a: View, weights: Weights, epilogue: Epilogue, turn: int = 0
) -> None:
    """`out` [rows..., columns] = `a` [rows..., depth...] times the weights.

    `a` may have any strides. `out` has dense rows. `turn` counts the uses of weights that are
    used again and again: each then starts from the end that the last one left in the cache.
    """
    row_axes = slice(out.rank - 1)
    bias, residual, function, slopes = epilogue
    if nest(a, row_axes) is None:
        a = b.dense(a)
    if residual is not None and nest(residual, row_axes) is None:
        residual = b.dense(residual)
    if nest(out, row_axes) is None:
        dense = b.temporary(out.shape)
        multiply(b, dense, a, weights, epilogue._replace(residual=residual), turn)
        copy(b, out, dense)
        return
    sizes, (strides,) = collapse(a.shape[out.rank - 1 :], a.strides[out.rank - 1 :])
    rows, depth, columns = math.prod(out.shape[:-1]), math.prod(sizes), weights.columns
    is_adjacent = strides in ([], [1]) and not (weights.row_stride and rows > 1)
    # Neighbouring windows share most of their inputs.
    fresh_depth = depth // sizes[0] if len(sizes) > 1 and rows > 1 else depth
    tiling = _tile(b, rows, depth, fresh_depth, weights, function.cycles)
    widens = weights.format != lib.WEIGHTS_FLOAT and rows > _MOST_LONE_ROWS
    with b.scope():
        b.emit(
            "gemm",
            divide_up(rows, tiling.rows_per_task) * tiling.column_tasks,
            a=a,
            depth_offsets=None if is_adjacent else _depth_offsets(b, sizes, strides),
            b=weights.data,
            bias=bias,
            residual=residual,
            slopes=slopes,
            scale=weights.scale,
            shift=weights.shift,
            c=out,
            panel=b.scratch((depth, lib.PANEL_MOST_VECTORS * b.lanes)) if widens else None,
            rows=rows,
            columns=columns,
            a_rows=nest(a, row_axes),
            c_rows=nest(out, row_axes),
            residual_rows=() if residual is None else nest(residual, row_axes),
            depth=depth,
            is_far=(b.is_in_task and out.slot != lib.SLOT_SCRATCH)
            or exceeds(out.nbytes, b.cache_bytes // 2),
            format=weights.format,
            b_row_stride=weights.row_stride,
            turn=turn,
            activation=function,
            **tiling._asdict(),
        )


def multiply_views(b: FragmentBuilder, out: View, a: View, right: View, epilogue: Epilogue) -> None:
    """`out` [rows..., columns] = `a` [rows..., depth] times `right` [depth, columns].

    Weights that change from run to run are packed only if enough rows will use them.
    """
    depth, columns = right.shape
    if not b.is_constant(right) and out.size <= _TILE_ROWS * columns:
        if right.has_dense_rows and right.strides[0]:
            if columns % b.lanes == 0:
                multiply(b, out, a, Weights(right, columns, row_stride=right.strides[0]), epilogue)
                return
            if columns > b.lanes and epilogue == Epilogue():  # The last vector overlaps another.
                for part in (
                    between(0, columns - columns % b.lanes),
                    between(columns - b.lanes, columns),
                ):
                    multiply_views(
                        b, out.along(out.rank - 1, part), a, right.along(1, part), epilogue
                    )
                return
        flat_a, flat_out = a.try_reshape((a.size // depth, depth)), _as_rows(out)
        if right.transposed().has_dense_rows and a.has_dense_rows and flat_a and flat_out:
            dot(b, flat_out, flat_a, right, epilogue)
            return
    with b.scope():
        multiply(b, out, a, pack(b, right), epilogue)


def _depth_offsets(b: FragmentBuilder, sizes: Sequence[int], strides: Sequence[int]) -> View:
    if math.prod(sizes) > MOST_TABLE_ENTRIES:
        raise NotNative
    return b.table_from(_offsets, *sizes, *strides, dtype=dtypes.INT64)


def _offsets(*sizes_and_strides: int) -> Array:
    rank = len(sizes_and_strides) // 2
    offsets = np.zeros(1, np.int64)
    for size, stride in zip(sizes_and_strides[:rank], sizes_and_strides[rank:], strict=True):
        offsets = (offsets[:, None] + np.arange(size) * stride).ravel()
    return offsets


def _as_rows(view: View) -> View | None:
    return view.try_reshape((view.size // view.shape[-1], view.shape[-1]))


def dot(b: FragmentBuilder, out: View, a: View, right: View, epilogue: Epilogue) -> None:
    """`out` = `a` times `right`, unpacked: the rows of `a` and the columns of `right` are dense."""
    (rows, depth), columns = a.shape, right.shape[1]
    bias, residual, function, _ = epilogue
    products = out if residual is None else b.temporary(out.shape)
    tasks, columns_per_task = b.split(columns, rows * depth / b.lanes, b.lanes)
    b.emit(
        "dot",
        tasks,
        a=a,
        b=right,
        bias=bias,
        c=products,
        rows=rows,
        columns=columns,
        depth=depth,
        a_stride=a.strides[0],
        b_stride=right.strides[1],
        c_stride=products.strides[0],
        columns_per_task=columns_per_task,
        activation=function if residual is None else Epilogue().function,
    )
    if residual is not None:
        addend = b.reshaped(residual, out.shape)
        elementwise(b, lib.OPERATION_ADD, out, products, addend, then=function)


class _Tiling(NamedTuple):
    rows_per_task: int
    panels_per_task: int
    column_tasks: int
    block_rows: int


def _tile(
    b: FragmentBuilder,
    rows: int,
    depth: int,
    fresh_depth: int,
    weights: Weights,
    extra_cycles: float,
) -> _Tiling:
    """Threads share whichever side is smaller, so that each reads only its part of the larger."""
    columns, panels = weights.columns, panel_count(weights.columns, b.lanes)
    row_cycles = columns * (depth / (2 * b.lanes) + 0.2 + extra_cycles)
    wanted = b.task_count(
        larger(rows, 4) * row_cycles
    )  # A few rows wait on memory as long as four.
    by_columns = pick(exceeds(columns * depth, rows * fresh_depth * 2), smaller(wanted, panels), 1)
    panels_per_task = divide_up(panels, by_columns)
    column_tasks = divide_up(panels, panels_per_task)
    row_tasks = pick(exceeds(b.threads, column_tasks), divide_up(wanted, column_tasks), 1)
    rows_per_task = smaller(rows, divide_up(rows, row_tasks * 6) * 6)

    # A block's inputs stay in the cache while the panels pass, and its results too if they are few.
    task_columns = smaller(columns, panels_per_task * 2 * b.lanes)
    kept_columns = pick(exceeds(4 * depth * task_columns, b.cache_bytes // 4), 0, task_columns)
    most = b.cache_bytes * 3 // 8 // (4 * (fresh_depth + kept_columns))
    most = smaller(
        larger(most // _TILE_ROWS * _TILE_ROWS, 2 * _TILE_ROWS), lib.GEMM_MOST_BLOCK_ROWS
    )
    # A few rows too many are better than a second pass over the weights for them alone.
    is_too_many = exceeds(rows_per_task, smaller(most * 4 // 3, lib.GEMM_MOST_BLOCK_ROWS))
    blocks = pick(is_too_many, divide_up(rows_per_task, most), 1)
    block_rows = smaller(divide_up(rows_per_task, blocks * 6) * 6, lib.GEMM_MOST_BLOCK_ROWS)
    return _Tiling(rows_per_task, panels_per_task, column_tasks, block_rows)
