"""Runs a chain of image layers depth first: a band of rows goes through all of them in turn.

The results in between then stay in the cache. Each thread takes a stretch of the image, and
keeps from one band to the next the rows that neighbouring windows share.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ohai.cpu.lowering.convolution import convolve, convolve_transposed
from ohai.cpu.lowering.pooling import pool
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared import winograd
from ohai.cpu.lowering.shared.epilogue import Epilogue, ending
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.graph import Operator, Shape
from ohai.ops.convolution import Conv2dTransposeFusion, Convolution
from ohai.ops.fused import Chain, as_fused
from ohai.ops.pooling import AvgPoolFusion, Pooling
from ohai.ops.windows import Window, span
from ohai.sizes import between, count_of, larger, smaller
from ohai.support.integers import divide_up

# Each layer of the last band then has a few rows, so one form of it serves every height.
_LEAST_LAST_ROWS = 2


class _Layer(NamedTuple):
    core: Operator
    window: Window
    groups: int
    weights: View | None
    epilogue: Epilogue
    input_height: int
    shape: Shape
    rows_at_once: int = 1  # Other multiples would leave tiles part empty.

    @property
    def is_transposed(self) -> bool:
        return isinstance(self.core, Conv2dTransposeFusion)

    @property
    def reach(self) -> int:
        return span(self.window.kernel[0], self.window.dilation[0])

    def needs(self, rows: range, is_inside: bool = False) -> range:
        """The input rows behind some output rows. `is_inside` says that they meet no padding."""
        stride, before = self.window.stride[0], self.window.before[0]
        if self.is_transposed:
            first = divide_up(rows.start + before - self.reach + 1, stride)
        else:
            first = rows.start * stride - before
        last = self.last_needed(rows.stop - 1)
        if not is_inside:
            first, last = (smaller(larger(row, 0), self.input_height - 1) for row in (first, last))
        return between(first, larger(first, last) + 1)

    def last_needed(self, row: int) -> int:
        stride, before = self.window.stride[0], self.window.before[0]
        if self.is_transposed:
            return (row + before) // stride
        return row * stride - before + self.reach - 1

    def within(self, first: int, stop: int) -> tuple[int, int]:
        """The first and the end of the output rows that need only these input rows."""
        stride, before = self.window.stride[0], self.window.before[0]
        if self.is_transposed:
            first, stop = first * stride - before + self.reach - 1, stop * stride - before
        else:
            first = divide_up(first + before, stride)
            stop = (stop + before - self.reach) // stride + 1
        return larger(first, 0), smaller(stop, self.shape[1])

    def padding(self, rows: range, needed: range) -> int:
        """The window's `before` for those rows, counted from the first input that they need."""
        stride, before = self.window.stride[0], self.window.before[0]
        if self.is_transposed:
            return before + rows.start - needed.start * stride
        return before - rows.start * stride + needed.start

    def emit(
        self, b: FragmentBuilder, out: View, x: View, window: Window, residual: View | None
    ) -> None:
        epilogue = self.epilogue._replace(residual=residual)
        with b.scope():
            if self.weights is None:
                pool(b, out, x, window, isinstance(self.core, AvgPoolFusion), epilogue.function)
            else:
                emit = convolve_transposed if self.is_transposed else convolve
                emit(b, out, x, self.weights, window, self.groups, epilogue)


class _Part(NamedTuple):
    """What one layer does for one band."""

    rows: range
    needed: range  # Of its input.
    held: range  # By its buffer: `rows`, after those that were kept from the band before.


@lowers(Chain)
def lower_chain(b: FragmentBuilder, op: Chain) -> None:
    x, out = b.with_dense_rows(b.input(0)), b.output(strided=True)
    layers = list(_layers(b, op, x.shape))
    images, height = out.shape[:2]
    band = _band_height(b, layers)
    if band >= height:
        for layer in layers:
            result = out if layer is layers[-1] else b.temporary(layer.shape)
            layer.emit(b, result, x, layer.window, layer.epilogue.residual)
            x = result
        return

    def run_stretch(image: int, first: int, stop: int) -> None:
        _Stretch(b, layers, out, x, between(image, image + 1)).run(first, stop, band)

    def share_out(image: int) -> None:
        length = divide_up(height, b.threads * layers[-1].rows_at_once) * layers[-1].rows_at_once
        firsts = [task * length for task in range(b.threads) if task * length < height]
        bounds = [*firsts, height]
        b.side_by_side(len(firsts), lambda task: run_stretch(image, *bounds[task : task + 2]))

    if images > 1 and images >= b.threads:
        b.loop(images, lambda image: run_stretch(image, 0, height), parallel=True)
    else:
        b.loop(images, share_out)


def _layers(b: FragmentBuilder, op: Chain, shape: Shape) -> Iterator[_Layer]:
    for link, positions in op.layers(range(len(b.inputs))):
        fused, epilogue = as_fused(link), ending(b, link)
        core, height = fused.core, shape[1]
        if isinstance(core, Pooling):
            window = core.window(shape)
            shape = (shape[0], *window.output, shape[3])
            layer = _Layer(core, window, 1, None, epilogue, height, shape)
        else:
            assert isinstance(core, Convolution)
            w = b.input(positions[0])
            window, groups = core.window(shape, w.shape), core.groups(shape, w.shape)
            shape = (shape[0], *window.output, core.output_channels(w.shape, groups))
            if len(positions) - fused.has_residual > 1:
                epilogue = epilogue._replace(bias=b.vector(positions[1]))
            if fused.has_residual:
                residual = b.input(positions[-1])
                if residual.shape != shape:
                    raise NotNative
                epilogue = epilogue._replace(residual=b.with_dense_rows(residual))
            layer = _Layer(core, window, groups, w, epilogue, height, shape)
            filters = w.reshaped(groups, w.shape[0] // groups, *w.shape[1:])
            if layer.is_transposed:
                layer = layer._replace(rows_at_once=window.stride[0])
            else:
                tile = winograd.choose_tile(b, filters, window, shape[0])
                layer = layer._replace(rows_at_once=winograd.rows_at_once(tile, window))
        if 0 in shape:
            raise NotNative
        yield layer


def _band_height(b: FragmentBuilder, layers: Sequence[_Layer]) -> int:
    """The most rows of the result for which all that is held takes half the cache.

    From one band to the next, each layer moves on by a whole number of rows.
    """
    row_bytes, scale, period, tiles = 0.0, Fraction(1), 1, 1
    for layer in reversed(layers):
        row_bytes += float(scale) * 4 * layer.shape[2] * layer.shape[3]
        tiles = max(tiles, int(layer.rows_at_once / scale))
        scale *= Fraction(layer.window.stride[0]) ** (-1 if layer.is_transposed else 1)
        period = math.lcm(period, scale.denominator)
    multiple = divide_up(tiles, period) * period
    return larger(1, math.floor(b.cache_bytes / 2 / row_bytes) // multiple) * multiple


class _Stretch:
    """Some rows of one image: a first band, a loop over those that meet no padding, and a last."""

    def __init__(
        self, b: FragmentBuilder, layers: Sequence[_Layer], out: View, x: View, image: range
    ) -> None:
        self._builder, self._layers, self._image = b, layers, image
        self._out, self._x = out.along(0, image), x.along(0, image)
        self._buffers: list[View] = []

    def run(self, first: int, stop: int, height: int) -> None:
        layers, multiple = self._layers, self._layers[-1].rows_at_once
        inside = 0, layers[0].input_height - _LEAST_LAST_ROWS
        for layer in layers:
            inside = layer.within(*inside)
        start = first + larger(height, divide_up(inside[0] - first, multiple) * multiple)
        end = smaller(inside[1], stop - _LEAST_LAST_ROWS)
        if start > end:
            self._run_bands([self._parts(first, stop)], 0)
            return
        count = (end - start) // height

        def middle(index: int) -> list[_Part]:
            top = start + index * height
            return self._parts(top, top + height, continues=True, is_inside=True)

        last = self._parts(start + count * height, stop, continues=True)
        self._run_bands([self._parts(first, start), middle(0), middle(1), middle(2), last], count)

    def _parts(
        self, first: int, stop: int, continues: bool = False, is_inside: bool = False
    ) -> list[_Part]:
        """If it `continues` a band that ended at `first`, no row is computed twice."""
        wanted, done, parts = between(first, stop), first, []
        for layer in reversed(self._layers):
            rows = between(larger(wanted.start, done), wanted.stop) if continues else wanted
            parts.append(_Part(rows, layer.needs(rows, is_inside), wanted))
            wanted, done = parts[-1].needed, layer.last_needed(done - 1) + 1
        return parts[::-1]

    def _run_bands(self, bands: Sequence[Sequence[_Part]], count: int) -> None:
        """A single band; or the first, three of the `count` in the middle, and the last."""
        b = self._builder
        for index, layer in enumerate(self._layers[:-1]):
            rows = larger(*(count_of(parts[index].held) for parts in bands))
            self._buffers.append(b.scratch((1, rows, *layer.shape[2:])))
        first, *middle = bands
        if not middle:
            self._run_band(first, first)
            return
        self._run_band(first, middle[0])
        b.loop(count, lambda index: self._run_band(middle[index], middle[index + 1]))
        self._run_band(middle[-1], middle[-1])

    def _run_band(self, parts: Sequence[_Part], following: Sequence[_Part]) -> None:
        """Then moves to the top of each buffer the rows that the `following` band keeps."""
        b, source = self._builder, self._x.along(1, parts[0].needed)
        for index, (layer, (rows, needed, held)) in enumerate(
            zip(self._layers, parts, strict=True)
        ):
            if layer is self._layers[-1]:
                whole, result = self._out, self._out.along(1, rows)
            else:
                whole = self._buffers[index].along(1, between(0, count_of(held)))
                result = whole.along(1, between(rows.start - held.start, count_of(held)))
            residual = layer.epilogue.residual
            window = layer.window._replace(
                before=(layer.padding(rows, needed), layer.window.before[1]),
                output=(count_of(rows), layer.shape[2]),
            )
            if rows:
                residual = residual and residual.along(0, self._image).along(1, rows)
                layer.emit(b, result, source, window, residual)
            source = whole
        if following is parts:
            return
        for buffer, old, new in zip(self._buffers, parts, following, strict=False):
            kept = buffer.along(1, between(new.held.start - old.held.start, count_of(old.held)))
            copy(b, buffer.along(1, between(0, kept.shape[1])), kept)
