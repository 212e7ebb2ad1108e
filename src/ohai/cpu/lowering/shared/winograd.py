"""Decides when a convolution takes Winograd's route, and how its work is blocked."""

from __future__ import annotations

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.gemm import padded_columns, panel_count
from ohai.cpu.lowering.shared.windows import window_words
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import Steps
from ohai.cpu.steps.views import View
from ohai.graph import Array
from ohai.ops.windows import Pair, Window
from ohai.sizes import exceeds, larger, pick, smaller
from ohai.support.integers import divide_up

# What a core streams from memory in a cycle, in floats: about 20 GB/s at 3 GHz.
_FLOATS_PER_CYCLE = 1.5
# Cycles to transform one point of one vector of channels. Loading part of a vector takes longer.
_INPUT_CYCLES, _PART_CYCLES, _OUTPUT_CYCLES = 4, 3, 3
# The taps of one phase along an axis that is transformed; any other has no more than the last.
_TAPS = range(2, 13)
# A filter that is transformed along one axis only saves little, so it must do so clearly, and over
# enough tiles to repay reading its larger form. One bound for all layers keeps templates few.
_LINE_MARGIN = 0.85
_LEAST_LINE_TILES = 24
# Planes that lie a multiple of a page apart would fight over the same cache sets.
_PLANE_SKEW = 16
# So many weights of each output channel nearly always show that it was learnt.
_SAMPLED_WEIGHTS = 16

# The outputs of a tile, down and across. An axis with one is not transformed.
Tile = tuple[int, int]
DIRECT: Tile = (1, 1)


class _Pieces(NamedTuple):
    """How a filter is cut up: see `struct winograd_pieces`."""

    tile: Tile
    counts: tuple[tuple[int, ...], ...]

    @staticmethod
    def of(window: Window, tile: Tile) -> _Pieces:
        def along(taps: int, stride: int, size: int) -> tuple[int, ...]:
            if size == 1:
                return taps, taps, taps
            groups, rest = divmod(taps, 3 * stride)
            # The pieces that have a second tap, a first and a third.
            return tuple(
                groups * stride + min(max(rest - n * stride, 0), stride) for n in (1, 0, 2)
            )

        return _Pieces(tile, tuple(map(along, window.kernel, window.stride, tile)))

    @property
    def total(self) -> int:
        return math.prod(inner for _, inner, _ in self.counts)

    @property
    def words(self) -> tuple[int, ...]:
        return tuple(itertools.chain(*self.counts))

    def whole_depth(self, steps: Steps, inputs: int) -> int:
        """Of the products at all points together."""
        down, across = (
            [first, *[inner] * size, last] if size > 1 else [inner]
            for (first, inner, last), size in zip(self.counts, self.tile, strict=True)
        )
        counts = [rows * columns for rows in down for columns in across if rows and columns]
        padded = padded_columns(inputs, steps.lanes)
        return sum((count - 1) * padded + inputs for count in counts)


def choose_tile(b: FragmentBuilder, filters: View, window: Window, images: int) -> Tile:
    """`filters` is [group, output, row, column, input]."""
    tall, wide = (
        divide_up(*pair) in _TAPS for pair in zip(window.kernel, window.stride, strict=True)
    )
    if filters.shape[0] > 1 or not (tall or wide) or max(window.kernel) > _TAPS[-1]:
        return DIRECT

    def cycles(tile: Tile, tiles: int) -> float:
        outputs, inputs = filters.shape[1], filters.shape[4]
        is_direct, points = tile == DIRECT, _points(tile)
        pieces = _Pieces.of(window, tile)
        depth = math.prod(window.kernel) * inputs if is_direct else pieces.whole_depth(b, inputs)
        weights = depth * padded_columns(outputs, b.lanes)
        piece = _INPUT_CYCLES * divide_up(inputs, b.lanes) + _PART_CYCLES * (inputs % b.lanes > 0)
        point = pieces.total * piece + _OUTPUT_CYCLES * divide_up(outputs, b.lanes)
        transforms = 0 if is_direct else tiles * points * point
        streaming = weights / _FLOATS_PER_CYCLE
        products = tiles * weights / (2 * b.lanes)
        packing = 0 if b.is_constant(filters) else weights * (0.5 if is_direct else 2)
        return transforms + larger(products, streaming) + smaller(products, streaming) / 2 + packing

    def quickest() -> Tile:
        if tall and wide:
            tiles = DIRECT, (2, 2), (4, 4)
            return min(tiles, key=lambda tile: cycles(tile, images * _tile_count(window, tile)))
        line, many = (4, 1) if tall else (1, 4), 4 * _LEAST_LINE_TILES
        saves = cycles(line, many) < _LINE_MARGIN * cycles(DIRECT, 4 * many)
        phases = window.dilation[0 if tall else 1]
        if not saves or window.output[0 if tall else 1] < 8 * phases:  # Tiles would be half empty.
            return DIRECT
        return line if images * math.prod(window.output) >= 4 * _LEAST_LINE_TILES else DIRECT

    def decide() -> Tile:
        tile, weights = quickest(), b.values_of(filters)
        if tile == DIRECT or weights is None:
            return tile
        return (
            tile if b.remember([filters], "ordinary", lambda: _is_ordinary(weights[0])) else DIRECT
        )

    return b.decided(("tile", filters), decide)


def rows_at_once(tile: Tile, window: Window) -> int:
    """The output rows that a group of tiles covers."""
    return _group_extent(tile[0], window.dilation[0])


def _group_extent(size: int, spacing: int) -> int:
    return size * spacing if size > 1 else 1


def _is_ordinary(filters: Array) -> bool:
    """Whether the weights have both signs, and no output channel's are all simple fractions.

    Any others are meant to count or to average, and their sums to be exact or never negative.
    """

    def has_fraction(weights: Array) -> Array:
        steps = weights * lib.WINOGRAD_EXACT_STEPS
        return np.asarray((steps != np.trunc(steps)).any((1, 2, 3)))

    def has_both_signs(weights: Array) -> bool:
        return bool(weights.min() < 0 < weights.max())

    sample = filters[:, :1, :1, :_SAMPLED_WEIGHTS]
    doubtful = filters[~has_fraction(sample)]
    if (~has_fraction(doubtful) & doubtful.any((1, 2, 3))).any():
        return False
    return has_both_signs(sample) or has_both_signs(filters)


def convolve(
    b: FragmentBuilder,
    out: View,
    x: View,
    filters: View,
    window: Window,
    tile: Tile,
    epilogue: Epilogue,
) -> None:
    """`filters` is [output, row, column, input]."""
    judges_filter = b.values_of(filters) is None
    if not (filters.has_dense_rows or filters.permuted((1, 2, 3, 0)).has_dense_rows):
        filters = b.dense(filters)
    outputs, inputs, points = filters.shape[0], filters.shape[3], _points(tile)
    pieces = _Pieces.of(window, tile)
    shape = (pieces.whole_depth(b, inputs) * padded_columns(outputs, b.lanes),)
    emit_pack = functools.partial(_emit_pack, window.stride, pieces)
    packed = b.derived(filters, shape, ("winograd", tile, window.stride), emit_pack)
    tiles = out.shape[0] * _tile_count(window, tile)
    blocks = divide_up(panel_count(outputs, b.lanes), lib.WINOGRAD_BLOCK_PANELS)
    input_row = pieces.total * padded_columns(inputs, b.lanes)
    products_row = min(
        padded_columns(outputs, b.lanes), (2 * lib.WINOGRAD_BLOCK_PANELS + 1) * b.lanes
    )
    tile_floats = pieces.whole_depth(b, inputs) + points * products_row
    tiles_per_task = _tiles_per_task(b, tiles, 4 * tile_floats, packed)
    tile_tasks = divide_up(tiles, tiles_per_task)
    wanted = smaller(b.threads, b.task_count(tiles * packed.size / (2 * b.lanes)))
    evened = divide_up(tiles, divide_up(tile_tasks, wanted) * wanted)
    evens_tiles = _is_uneven(tile_tasks, wanted) * exceeds(wanted, blocks)
    tiles_per_task = pick(evens_tiles, evened, tiles_per_task)
    tile_tasks = divide_up(tiles, tiles_per_task)
    blocks_per_task = pick(_is_uneven(tile_tasks, wanted), divide_up(blocks, wanted), blocks)
    block_tasks = divide_up(blocks, blocks_per_task)
    planes = [_plane(tiles_per_task * row) for row in (input_row, products_row)]
    bias, residual, function, _ = epilogue
    with b.scope():
        if blocks == 1:  # Products then go where the cache has just had a point's inputs.
            planes = [larger(*planes)] * 2
            products = b.scratch((points + 1, planes[0]))
            transformed = products.at(1)
        else:
            transformed, products = (b.scratch((points, plane)) for plane in planes)
        b.emit(
            "winograd",
            tile_tasks * block_tasks,
            x=x,
            filter=filters,
            packed=packed,
            bias=bias,
            residual=residual,
            out=out,
            transformed=transformed,
            products=products,
            window=window_words(window, x, out),
            residual_strides=() if residual is None else residual.strides[:3],
            filter_strides=filters.strides,
            tile=tile,
            inputs=inputs,
            outputs=outputs,
            tiles=tiles,
            pieces=pieces.words,
            transformed_plane=planes[0],
            products_plane=planes[1],
            products_row=products_row,
            tiles_per_task=tiles_per_task,
            blocks_per_task=blocks_per_task,
            block_tasks=block_tasks,
            judges_filter=judges_filter,
            activation=function,
        )


def _is_uneven(tasks: int, threads: int) -> int:
    """Whether the threads that get a task less would wait for long."""
    return exceeds(tasks % threads, 0) * exceeds(4 * threads, tasks)


def _points(tile: Tile) -> int:
    return math.prod(size + 2 for size in tile if size > 1)


def _tile_count(window: Window, tile: Tile) -> int:
    """Of one image. The tiles of a group interleave, one for each phase of the dilation."""
    count = 1
    for outputs, dilation, size in zip(window.output, window.dilation, tile, strict=True):
        extent = _group_extent(size, dilation)
        count *= divide_up(outputs, extent) * (extent // size)
    return count


def _tiles_per_task(b: FragmentBuilder, tiles: int, tile_bytes: int, packed: View) -> int:
    """As many as the cache holds; but each task reads all the weights, so large ones want more."""
    least = 12 if packed.nbytes <= b.cache_bytes * 2 else 60
    most = max(least, b.cache_bytes // 2 // tile_bytes // 6 * 6)
    most = min(most, lib.WINOGRAD_MOST_TILES)
    return smaller(tiles, divide_up(tiles, divide_up(tiles, most) * 6) * 6)


def _plane(floats: int) -> int:
    """An odd number of cache lines."""
    return divide_up(floats, _PLANE_SKEW) // 2 * 2 * _PLANE_SKEW + _PLANE_SKEW


def _emit_pack(stride: Pair, pieces: _Pieces, steps: Steps, out: View, filters: View) -> None:
    outputs, inputs = filters.shape[0], filters.shape[3]
    vectors = lib.PANEL_MOST_VECTORS, steps.lanes, 3, lib.WINOGRAD_MOST_SIDE
    with steps.scope():
        steps.emit(
            "winograd_pack",
            panel_count(outputs, steps.lanes),
            filter=filters,
            out=out,
            columns=steps.scratch((*vectors, steps.lanes)),
            tile=pieces.tile,
            inputs=inputs,
            outputs=outputs,
            pieces=pieces.words,
            kernel=filters.shape[1:3],
            stride=stride,
            filter_strides=(*filters.strides[:3], 1 if inputs == 1 else filters.strides[3]),
        )
