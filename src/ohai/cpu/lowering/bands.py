"""Runs a chain of image layers depth first: a band of rows goes through all of them in turn.

The results in between then stay in the cache. Each thread takes a stretch of the image, and
keeps from one band to the next the rows that neighbouring windows share.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ohai.cpu.builder import Builder
from ohai.cpu.lowering import winograd
from ohai.cpu.lowering.convolution import convolve, convolve_transposed
from ohai.cpu.lowering.epilogue import Epilogue, activation
from ohai.cpu.lowering.images import pool
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps import NotNative
from ohai.cpu.strided import copy
from ohai.cpu.views import View
from ohai.graph import Operator, Shape
from ohai.ops.convolution import Conv2dTransposeFusion, Convolution
from ohai.ops.fused import Chain, as_fused
from ohai.ops.pooling import AvgPoolFusion, Pooling
from ohai.ops.windows import Window, span
from ohai.support.integers import divide_up

# Each stretch is planned by itself, so a large batch is left to go layer by layer.
_MOST_STRETCHES = 64
_MOST_BANDS = 1 << 12
# Working out one layer's part of a band takes as long as making this many bytes of steps.
_PART_EFFORT = 64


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

    def needs(self, rows: range) -> range:
        """The input rows behind some output rows."""
        window = self.window
        stride, reach = window.stride[0], span(window.kernel[0], window.dilation[0])
        if self.is_transposed:
            first = divide_up(rows.start + window.before[0] - reach + 1, stride)
            last = (rows.stop - 1 + window.before[0]) // stride
        else:
            first = rows.start * stride - window.before[0]
            last = (rows.stop - 1) * stride - window.before[0] + reach - 1
        first, last = (min(max(row, 0), self.input_height - 1) for row in (first, last))
        return range(first, max(first, last) + 1)

    def padding(self, rows: range) -> int:
        """The window's `before` for those rows, counted from the first input that they need."""
        stride, before, first = self.window.stride[0], self.window.before[0], self.needs(rows).start
        if self.is_transposed:
            return before + rows.start - first * stride
        return before - rows.start * stride + first

    def emit(self, b: Builder, out: View, x: View, window: Window, residual: View | None) -> None:
        epilogue = self.epilogue._replace(residual=residual)
        with b.scope():
            if self.weights is None:
                pool(b, out, x, window, isinstance(self.core, AvgPoolFusion), epilogue.function)
            else:
                emit = convolve_transposed if self.is_transposed else convolve
                emit(b, out, x, self.weights, window, self.groups, epilogue)


class _Part(NamedTuple):
    """What one layer does for one band. Its buffer then holds `kept` old rows, and `rows`."""

    rows: range
    kept: int
    kept_from: int  # Where in the buffer those old rows were.

    def form(self, layer: _Layer) -> tuple[int, ...]:
        """Bands whose parts have equal forms differ only in where they lie."""
        reads = (len(layer.needs(self.rows)), layer.padding(self.rows)) if self.rows else ()
        return len(self.rows), self.kept, self.kept_from, *reads


@lowers(Chain)
def lower_chain(b: Builder, op: Chain) -> None:
    x, out = b.with_dense_rows(b.input(0)), b.output(strided=True)
    layers = list(_layers(b, op, x.shape))
    images, height = out.shape[:2]
    band = _band_height(b, layers)
    if band >= height or images > _MOST_STRETCHES or images * height > band * _MOST_BANDS:
        for layer in layers:
            result = out if layer is layers[-1] else b.temporary(layer.shape)
            layer.emit(b, result, x, layer.window, layer.epilogue.residual)
            x = result
        return
    b.effort += _PART_EFFORT * len(layers) * images * divide_up(height, band)
    length = divide_up(height, divide_up(b.threads, images) * layers[-1].rows_at_once)
    length *= layers[-1].rows_at_once
    stretches = list(itertools.product(range(images), range(0, height, length)))

    def run_stretch(index: int) -> None:
        image, first = stretches[index]
        rows = range(first, min(first + length, height))
        _run_bands(b, layers, out, x, range(image, image + 1), list(_bands(layers, rows, band)))

    b.side_by_side(len(stretches), run_stretch)


def _layers(b: Builder, op: Chain, shape: Shape) -> Iterator[_Layer]:
    for link, positions in op.layers(range(len(b.inputs))):
        fused, epilogue = as_fused(link), Epilogue(function=activation(link))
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
            tile = 0 if layer.is_transposed else winograd.choose_tile(b, filters, window, shape[0])
            layer = layer._replace(
                rows_at_once=window.stride[0] if layer.is_transposed else tile or 1
            )
        if 0 in shape:
            raise NotNative
        yield layer


def _band_height(b: Builder, layers: Sequence[_Layer]) -> int:
    """The most rows of the result for which all that is held takes half the cache."""
    row_bytes, scale, multiple = 0.0, 1.0, 1
    for layer in reversed(layers):
        row_bytes += scale * 4 * layer.shape[2] * layer.shape[3]
        multiple = max(multiple, int(layer.rows_at_once / scale))
        scale *= layer.input_height / layer.shape[1]
    return max(1, int(b.cache_bytes / 2 / row_bytes) // multiple) * multiple


def _bands(layers: Sequence[_Layer], stretch: range, height: int) -> Iterator[list[_Part]]:
    held = [range(0)] * len(layers)
    for first in stretch[::height]:
        wanted, parts = range(first, min(first + height, stretch.stop)), []
        for index in reversed(range(len(layers))):
            old = held[index]
            if not wanted:
                parts.append(_Part(wanted, 0, 0))
                continue
            kept = len(range(wanted.start, old.stop))
            rows = range(wanted.start + kept, wanted.stop)
            parts.append(_Part(rows, kept, wanted.start - old.start if kept else 0))
            held[index] = range(wanted.start, max(wanted.stop, old.stop))
            wanted = layers[index].needs(rows) if rows else rows
        yield parts[::-1]


def _run_bands(
    b: Builder,
    layers: Sequence[_Layer],
    out: View,
    x: View,
    image: range,
    bands: Sequence[Sequence[_Part]],
) -> None:
    buffers = [
        b.scratch((1, max(part.kept + len(part.rows) for part in parts), *layer.shape[2:]))
        for layer, parts in zip(layers[:-1], zip(*bands, strict=True), strict=False)
    ]

    def run_band(parts: Sequence[_Part]) -> None:
        for index, (layer, (rows, kept, kept_from)) in enumerate(zip(layers, parts, strict=True)):
            if layer is layers[-1]:
                result = out.along(0, image).along(1, rows)
            else:
                old = buffers[index].along(1, range(kept_from, kept_from + kept))
                copy(b, buffers[index].along(1, range(kept)), old)
                result = buffers[index].along(1, range(kept, kept + len(rows)))
            if not rows:
                continue
            needed, residual = layer.needs(rows), layer.epilogue.residual
            if index:
                source = buffers[index - 1].along(1, range(len(needed)))
            else:
                source = x.along(0, image).along(1, needed)
            window = layer.window._replace(
                before=(layer.padding(rows), layer.window.before[1]),
                output=(len(rows), layer.shape[2]),
            )
            layer.emit(
                b, result, source, window, residual and residual.along(0, image).along(1, rows)
            )

    def run_alike(alike: Sequence[Sequence[_Part]]) -> None:
        b.loop(len(alike), lambda index: run_band(alike[index]))

    def form(parts: Sequence[_Part]) -> list[tuple[int, ...]]:
        return list(map(_Part.form, parts, layers))

    for _, alike in itertools.groupby(bands, form):
        run_alike(list(alike))
