"""3x3 convolutions in int8 by Winograd's method, which in whole numbers is exact."""

from __future__ import annotations

from collections.abc import Iterator

from ohai._kernels import lib
from ohai.cpu.lowering.integer.panels import (
    STEP_BYTES,
    crossed,
    has_quick_words,
    lay_out,
    tile_rows,
)
from ohai.cpu.lowering.integer.weights import Rescales, Weights, padding_pixel
from ohai.cpu.lowering.shared.windows import window_words
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.views import View
from ohai.graph import Array, dtypes
from ohai.ops.integer import QuantizedLayer
from ohai.ops.windows import Window
from ohai.sizes import smaller
from ohai.support.integers import divide_up

_POINTS = lib.INT8_WINOGRAD_POINTS
# Transformed weights are 3.6 times the size, so large ones take longer to read than it saves.
_MOST_FILTERS = 256 * 256
# Four times a sum must fit 32 bits.
_MOST_CHANNELS = 1024
_CACHED_BLOCK_TILES, _MOST_BLOCK_TILES = 12, 64


def suits(b: FragmentBuilder, window: Window, weights: Weights) -> bool:
    channels = weights.depth // 9
    return (
        has_quick_words(b.isa)
        and (window.kernel, window.stride, window.dilation) == ((3, 3), (1, 1), (1, 1))
        and weights.groups == 1
        and 2 * b.lanes <= channels <= _MOST_CHANNELS
        and channels % 4 == 0
        and channels * weights.columns <= _MOST_FILTERS
    )


def convolve(
    b: FragmentBuilder, op: QuantizedLayer, x: View, window: Window, weights: Weights
) -> None:
    out, channels = b.output(strided=True), x.shape[3]
    packed, point_starts = _transformed(weights, channels)
    # An odd count of vectors, so that the rows of the points do not meet in the cache's sets.
    stride = (divide_up(channels, 2 * b.lanes) | 1) * STEP_BYTES * b.lanes
    tiles = out.shape[0] * divide_up(out.shape[1], 2) * divide_up(out.shape[2], 2)
    tile_cycles = _POINTS * channels * weights.columns / (3 * b.lanes)
    rows = tile_rows(b.isa)
    tasks, tiles_per_task = b.split(tiles, tile_cycles, rows)
    # Each block is a pass over the weights, which is cheap only while they stay in the cache.
    most = _CACHED_BLOCK_TILES if packed.nbytes <= b.cache_bytes // 2 else _MOST_BLOCK_TILES
    most = min(most, max(b.cache_bytes // 2 // (_POINTS * stride), _CACHED_BLOCK_TILES))
    blocks = divide_up(tiles_per_task, most)
    block_tiles = smaller(divide_up(tiles_per_task, rows * blocks) * rows, tiles)
    b.emit(
        "int8_winograd",
        tasks,
        x=x,
        weights=packed,
        point_starts=point_starts,
        padding=padding_pixel(b, op, channels),
        out=out,
        block=b.scratch((_POINTS * block_tiles, stride), dtypes.INT8),
        row_terms=b.scratch((_POINTS * block_tiles,), dtypes.INT32),
        sums=b.scratch((_POINTS * block_tiles, weights.panel_columns), dtypes.INT32),
        window=window_words(window, x, out),
        channels=channels,
        columns=weights.columns,
        tiles=tiles,
        tiles_per_task=tiles_per_task,
        block_tiles=block_tiles,
        block_stride=stride,
        **Rescales.of(op, weights)._asdict(),
    )


def _transformed(weights: Weights, channels: int) -> tuple[View, View]:
    """The weights, and the starts of their sums."""

    def spread(a: Array, b: Array, c: Array) -> list[Array]:
        return [2 * a, a + b + c, a - b + c, 2 * c]

    def points() -> Iterator[Array]:
        taps = weights.centred().reshape(-1, 3, 3, channels).transpose(1, 2, 0, 3).copy()
        return (point for line in spread(*taps) for point in spread(*line))

    def fill_weights(out: Array) -> None:
        for index, point in enumerate(points()):
            lay_out(out[None, :, index], point[None])

    def fill_starts(out: Array) -> None:
        for index, point in enumerate(points()):
            out[:, index] = -crossed(point).reshape(weights.panels, -1)

    panels, width = weights.panels, weights.panel_columns
    shape = panels, _POINTS, channels // 2, width, 2
    return (
        weights.table("winograd", shape, dtypes.INT16, fill_weights),
        weights.table("point starts", (panels, _POINTS, width), dtypes.INT32, fill_starts),
    )
