"""Decides when a convolution takes Winograd's route, and how its work is blocked."""

from __future__ import annotations

import functools
import math

from ohai._kernels import lib
from ohai.cpu.builder import Builder
from ohai.cpu.lowering.epilogue import Epilogue
from ohai.cpu.lowering.gemm import padded_columns, panel_count
from ohai.cpu.lowering.images import window_words
from ohai.cpu.steps import Steps
from ohai.cpu.views import View
from ohai.ops.windows import Window
from ohai.sizes import exceeds, larger, pick, smaller
from ohai.support.integers import divide_up

# What a core streams from memory in a cycle, in floats: about 20 GB/s at 3 GHz.
_FLOATS_PER_CYCLE = 1.5
# Cycles to transform one point of one vector of channels, on the way in or out.
_TRANSFORM_CYCLES = 3
_BLOCK_PANELS = 4
_SIDES = range(3, 13)
# Planes that lie a multiple of a page apart would fight over the same cache sets.
_PLANE_SKEW = 16


def choose_tile(b: Builder, filters: View, window: Window, images: int) -> int:
    """2 or 4 outputs a side, or 0 for direct convolution."""
    groups, outputs, _, _, inputs = filters.shape
    if groups > 1 or (window.stride, window.dilation) != ((1, 1), (1, 1)):
        return 0
    if not all(side in _SIDES for side in window.kernel):
        return 0

    def cycles(tile: int) -> float:
        depth = _depth(filters.at(0), b.lanes) if tile else math.prod(window.kernel) * inputs
        points = (tile + 2) ** 2 if tile else 1
        rows = images * math.prod(divide_up(size, tile or 1) for size in window.output)
        weights = points * depth * padded_columns(outputs, b.lanes)
        vectors = divide_up(depth, b.lanes) + divide_up(outputs, b.lanes)
        transforms = rows * points * vectors * _TRANSFORM_CYCLES if tile else 0
        streaming = weights / _FLOATS_PER_CYCLE
        products = rows * weights / (2 * b.lanes)
        packing = 0 if b.is_constant(filters) else weights * (2 if tile else 0.5)
        return transforms + larger(products, streaming) + smaller(products, streaming) / 4 + packing

    return b.decided(("tile", filters), lambda: min((0, 2, 4), key=cycles))


def convolve(
    b: Builder, out: View, x: View, filters: View, window: Window, tile: int, epilogue: Epilogue
) -> None:
    """`filters` is [output, row, column, input]."""
    if not (filters.has_dense_rows or filters.permuted((1, 2, 3, 0)).has_dense_rows):
        filters = b.dense(filters)
    outputs, inputs, points = filters.shape[0], filters.shape[3], (tile + 2) ** 2
    depth = _depth(filters, b.lanes)
    shape = (points * depth * padded_columns(outputs, b.lanes),)
    packed = b.derived(filters, shape, ("winograd", tile), functools.partial(_emit_pack, tile))
    tiles = out.shape[0] * math.prod(divide_up(size, tile) for size in window.output)
    blocks = divide_up(panel_count(outputs, b.lanes), _BLOCK_PANELS)
    input_row = padded_columns(depth, b.lanes)
    products_row = min(padded_columns(outputs, b.lanes), (2 * _BLOCK_PANELS + 1) * b.lanes)
    tiles_per_task = _tiles_per_task(b, tiles, 4 * points * (input_row + products_row), packed)
    tile_tasks = divide_up(tiles, tiles_per_task)
    wanted = smaller(b.threads, b.task_count(tiles * packed.size / (2 * b.lanes)))
    evened = divide_up(tiles, divide_up(tile_tasks, wanted) * wanted)
    evens_tiles = _is_uneven(tile_tasks, wanted) * exceeds(wanted, blocks)
    tiles_per_task = pick(evens_tiles, evened, tiles_per_task)
    tile_tasks = divide_up(tiles, tiles_per_task)
    blocks_per_task = pick(_is_uneven(tile_tasks, wanted), divide_up(blocks, wanted), blocks)
    block_tasks = divide_up(blocks, blocks_per_task)
    planes = [_plane(tiles_per_task * row) for row in (input_row, products_row)]
    bias, residual, function = epilogue
    with b.scope():
        b.emit(
            "winograd",
            tile_tasks * block_tasks,
            x=x,
            filter=packed,
            bias=bias,
            residual=residual,
            out=out,
            transformed=b.scratch((points, planes[0])),
            products=b.scratch((points, planes[1])),
            window=window_words(window, x, out),
            residual_strides=() if residual is None else residual.strides[:3],
            tile=tile,
            inputs=inputs,
            outputs=outputs,
            depth=depth,
            tiles=tiles,
            transformed_plane=planes[0],
            products_plane=planes[1],
            products_row=products_row,
            block_panels=_BLOCK_PANELS,
            tiles_per_task=tiles_per_task,
            blocks_per_task=blocks_per_task,
            block_tasks=block_tasks,
            activation=function,
        )


def _is_uneven(tasks: int, threads: int) -> int:
    """Whether the threads that get a task less would wait for long."""
    return exceeds(tasks % threads, 0) * exceeds(4 * threads, tasks)


def _depth(filters: View, lanes: int) -> int:
    """The input channels, once for each piece of 3x3 that the filter is cut into."""
    _, height, width, inputs = filters.shape
    pieces = divide_up(height, 3) * divide_up(width, 3)
    return (pieces - 1) * padded_columns(inputs, lanes) + inputs


def _tiles_per_task(b: Builder, tiles: int, tile_bytes: int, packed: View) -> int:
    """As many as the cache holds; but each task reads all the weights, so large ones want more."""
    least = 12 if packed.nbytes <= b.cache_bytes * 2 else 60
    most = max(least, b.cache_bytes // 2 // tile_bytes // 6 * 6)
    most = min(most, lib.WINOGRAD_MOST_TILES)
    return smaller(tiles, divide_up(tiles, divide_up(tiles, most) * 6) * 6)


def _plane(floats: int) -> int:
    """An odd number of cache lines."""
    return divide_up(floats, _PLANE_SKEW) // 2 * 2 * _PLANE_SKEW + _PLANE_SKEW


def _emit_pack(tile: int, steps: Steps, out: View, filters: View) -> None:
    outputs, inputs = filters.shape[0], filters.shape[3]
    vectors = lib.PANEL_MOST_VECTORS, steps.lanes, 3, lib.WINOGRAD_MOST_SIDE
    with steps.scope():
        steps.emit(
            "winograd_pack",
            panel_count(outputs, steps.lanes),
            filter=filters,
            out=out,
            columns=steps.scratch((*vectors, steps.lanes)),
            tile=tile,
            inputs=inputs,
            outputs=outputs,
            depth=_depth(filters, steps.lanes),
            kernel=filters.shape[1:3],
            filter_strides=(*filters.strides[:3], 1 if inputs == 1 else filters.strides[3]),
            block_panels=_BLOCK_PANELS,
        )
