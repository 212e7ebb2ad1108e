"""Convolutions. Each picks depthwise, Winograd, or a matrix product over the windows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ohai._kernels import lib
from ohai.cpu.lowering.expanding import pad
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared import winograd
from ohai.cpu.lowering.shared.epilogue import Epilogue, layer_output
from ohai.cpu.lowering.shared.gemm import (
    dot,
    emit_pack,
    float_panels,
    multiply,
    pack,
    packed_size,
    panel_type,
)
from ohai.cpu.lowering.shared.windows import lying_down, window_words
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative, Steps
from ohai.cpu.steps.strided import IDENTITY, copy, elementwise
from ohai.cpu.steps.views import View
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.windows import Window
from ohai.sizes import between, count_of, larger, smaller
from ohai.support.integers import divide_up

# A padded copy this many times the size of the tensors is mostly padding: numpy skips that.
_MOST_PADDING = 64
_MOST_PHASES = 1024


@lowers(Conv2DFusion)
def lower_convolution(b: FragmentBuilder, op: Conv2DFusion) -> None:
    x, w = b.input(0), b.input(1)
    window = op.window(x.shape, w.shape)
    out, epilogue = layer_output(b, (x.shape[0], *window.output, w.shape[0]))
    convolve(b, out, x, w, window, op.groups(x.shape, w.shape), epilogue)


@lowers(Conv2dTransposeFusion)
def lower_transposed_convolution(b: FragmentBuilder, op: Conv2dTransposeFusion) -> None:
    x, w = b.input(0), b.input(1)
    window, groups = op.window(x.shape, w.shape), op.groups(x.shape, w.shape)
    shape = (x.shape[0], *window.output, w.shape[3] * groups)
    out, epilogue = layer_output(b, shape)
    convolve_transposed(b, out, x, w, window, groups, epilogue)


def convolve(
    b: FragmentBuilder, out: View, x: View, w: View, window: Window, groups: int, epilogue: Epilogue
) -> None:
    """As `ops.convolution.convolve`. `out` has dense rows."""
    filters = b.reshaped(w, (groups, w.shape[0] // groups, *w.shape[1:]))
    _convolve_groups(b, out, b.with_dense_rows(x), filters, window, epilogue)


def convolve_transposed(
    b: FragmentBuilder, out: View, x: View, w: View, window: Window, groups: int, epilogue: Epilogue
) -> None:
    """As `ops.convolution.convolve_transposed`. `out` has dense rows.

    The outputs that are a stride apart meet the same taps, so each such phase is an ordinary
    convolution, with a flipped part of the filter and a strided output.
    """
    if math.prod(window.stride) > _MOST_PHASES:
        raise NotNative
    x = b.with_dense_rows(x)
    by_group = b.reshaped(w, (groups, w.shape[0] // groups, *w.shape[1:]))
    filters = by_group.permuted((0, 4, 2, 3, 1))
    is_narrow = out.shape[3] < b.lanes and groups == 1
    if is_narrow and epilogue.residual is None and _only_tiles(x, window):
        _spread_tiles(b, out, x, w, epilogue)
        return
    others = [] if epilogue.residual is None else [epilogue.residual]
    may_merge = groups == 1 and window.dilation[1] == 1
    may_merge = may_merge and all(view.strides[2] == view.shape[3] for view in (out, *others))
    columns = _phases(window, 1)
    for down, across in itertools.product(
        _phases(window, 0), _merged(columns) if may_merge and w.is_dense else columns
    ):
        _convolve_phase(b, out, x, filters, down, across, epilogue)


def _convolve_phase(
    b: FragmentBuilder,
    out: View,
    x: View,
    filters: View,
    down: _Phase,
    across: _Phase,
    epilogue: Epilogue,
) -> None:
    channels = out.shape[3] * across.width

    def part_of(view: View) -> View:
        part = view.along(1, down.outputs).along(2, across.outputs)
        return part.restrided((*part.shape[:3], channels), (*part.strides[:3], 1))

    def repeated(row: View) -> View:
        if across.width == 1:
            return row
        shape = across.width, row.size
        return b.derived(row, shape, ("repeated", across.width), copy).reshaped(channels)

    bias, residual, function, slopes = epilogue
    finish = Epilogue(
        bias and repeated(bias),
        residual and part_of(residual),
        function,
        slopes and repeated(slopes),
    )
    if not (down.taps and across.taps):
        _finish(b, part_of(out), finish.bias or b.table(0), finish)
        return
    piece = filters.along(2, down.taps).along(3, across.taps)
    if across.width > 1:
        piece = piece.restrided((1, channels, *piece.shape[2:]), (0, 1, *piece.strides[2:]))
    window = Window(
        kernel=(len(down.taps), len(across.taps)),
        stride=(1, 1),
        dilation=(down.dilation, across.dilation),
        before=(down.before, across.before),
        output=(count_of(down.outputs), count_of(across.outputs)),
    )
    _convolve_groups(b, part_of(out), x, b.part_of(filters, piece), window, finish)


def _only_tiles(x: View, window: Window) -> bool:
    """Whether each input pixel gives a whole block of outputs, and no other pixel adds to that."""
    whole = x.shape[1] * window.stride[0], x.shape[2] * window.stride[1]
    is_plain = window.kernel == window.stride and window.dilation == (1, 1)
    return is_plain and window.before == (0, 0) and window.output == whole


def _spread_tiles(b: FragmentBuilder, out: View, x: View, w: View, epilogue: Epilogue) -> None:
    """One product gives each block. A phase of so few channels would leave most lanes empty."""
    inputs, *block = w.shape
    columns, bias = math.prod(block), epilogue.bias
    bias = bias and b.dense(bias.broadcast(tuple(block))).reshaped(columns)
    blocks = b.temporary((*x.shape[:3], columns))
    multiply(b, blocks, x, pack(b, b.reshaped(w, (inputs, columns))), epilogue._replace(bias=bias))
    image, row, pixel, channel = out.strides
    strides = image, row * block[0], pixel * block[1], row, pixel, channel
    shape = (*x.shape[:3], *block)
    copy(b, out.restrided(shape, strides), blocks.reshaped(*shape))


class _Phase(NamedTuple):
    """Along one axis: outputs that are a stride apart, and the convolution that gives them."""

    outputs: range
    taps: range  # The last first.
    dilation: int
    before: int
    width: int = 1  # It also gives the phases after it, as further channels: so many in all.


def _merged(phases: Iterable[_Phase]) -> Iterator[_Phase]:
    """Neighbours that read the same inputs. Their outputs are adjacent, and so are their taps."""
    for _, group in itertools.groupby(
        phases, lambda p: (len(p.taps), p.before, count_of(p.outputs))
    ):
        first, *others = group
        yield first._replace(width=1 + len(others))


def _phases(window: Window, axis: int) -> Iterator[_Phase]:
    stride, dilation, kernel = window.stride[axis], window.dilation[axis], window.kernel[axis]
    common = math.gcd(stride, dilation)
    period = stride // common
    for first in range(stride):
        if first >= window.output[axis]:
            return
        origin = first + window.before[axis]
        meeting = (tap for tap in range(period) if (origin - tap * dilation) % stride == 0)
        taps = range(next(meeting, kernel), kernel, period)[::-1]
        before = (taps[0] * dilation - origin) // stride if taps else 0
        yield _Phase(between(first, window.output[axis], stride), taps, dilation // common, before)


def _convolve_groups(
    b: FragmentBuilder, out: View, x: View, filters: View, window: Window, epilogue: Epilogue
) -> None:
    """`filters` is [group, output, row, column, input]. The padding may be negative."""
    groups, outputs, _, _, inputs = filters.shape
    if inputs == 1 and groups > 1:
        _depthwise(b, out, x, filters, window, epilogue)
        _apply_slopes(b, out, epilogue)
    elif (tile := winograd.choose_tile(b, filters, window, out.shape[0])) != winograd.DIRECT:
        winograd.convolve(b, out, x, filters.at(0), window, tile, epilogue)
        _apply_slopes(b, out, epilogue)
    else:
        patches = windows_of(b, x, window)
        if groups == outputs == 1 and _dot_with_windows(b, out, patches, filters, epilogue):
            _apply_slopes(b, out, epilogue)
            return
        matrices = filters.permuted((0, 2, 3, 4, 1))
        size = packed_size(matrices.at(0), b.lanes)
        kept_as = panel_type(b, matrices)
        packed = b.derived(matrices, (groups, size), "panels", _emit_group_packs, kept_as=kept_as)

        def one_group(group: int) -> None:
            own = range(group * outputs, (group + 1) * outputs)
            bias, residual, function, slopes = epilogue
            bias, slopes = (each and each.along(0, own) for each in (bias, slopes))
            finish = Epilogue(bias, residual and residual.along(3, own), function, slopes)
            a = patches.along(5, range(group * inputs, (group + 1) * inputs))
            multiply(b, out.along(3, own), a, float_panels(packed.at(group), outputs), finish)

        b.loop(groups, one_group, parallel=groups >= 4 * b.threads)


def _apply_slopes(b: FragmentBuilder, out: View, epilogue: Epilogue) -> None:
    """Of the kernels, only the matrix product does this itself."""
    if epilogue.slopes is not None:
        elementwise(b, lib.OPERATION_PRELU, out, out, epilogue.slopes)


def _dot_with_windows(
    b: FragmentBuilder, out: View, patches: View, filters: View, epilogue: Epilogue
) -> bool:
    """A lone output channel would fill one lane of a panel. False unless each window is a run."""
    depth = filters.size
    if depth < 4 * b.lanes or epilogue.residual is not None or not filters.is_dense:
        return False
    windows, row = patches.try_reshape((out.size, depth)), out.try_reshape((1, out.size))
    if windows is None or row is None or not (windows.has_dense_rows and row.has_dense_rows):
        return False
    dot(b, row, filters.reshaped(1, depth), windows.transposed(), Epilogue())
    if epilogue.bias is not None or epilogue.function != IDENTITY:
        _finish(b, row, row, epilogue._replace(residual=epilogue.bias))
    return True


def windows_of(b: FragmentBuilder, x: View, window: Window) -> View:
    """[image, output row, output column, tap row, tap column, channel], over a padded `x`."""
    widths = [(0, 0)]
    for axis in (0, 1):
        before, size = window.before[axis], x.shape[axis + 1]
        start = smaller(larger(0, -before), size)
        used = between(start, smaller(size, window.reach(axis) - before))
        x, first = x.along(axis + 1, used), smaller(larger(0, before), window.reach(axis))
        widths.append((first, window.reach(axis) - first - count_of(used)))
    if any(map(any, widths)):
        shape = (x.shape[0], window.reach(0), window.reach(1), x.shape[3])
        if math.prod(shape[1:3]) > _MOST_PADDING * larger(
            math.prod(x.shape[1:3]), math.prod(window.output), 1024
        ):
            raise NotNative
        padded = b.temporary(shape, x.dtype)
        pad(b, padded, x, [*widths, (0, 0)], b.table(0, x.dtype))
        x = padded
    image, row, pixel, channel = x.strides
    (down, across), (tap_down, tap_across) = window.stride, window.dilation
    return x.restrided(
        (x.shape[0], *window.output, *window.kernel, x.shape[3]),
        (image, row * down, pixel * across, row * tap_down, pixel * tap_across, channel),
    )


def _emit_group_packs(steps: Steps, out: View, matrices: View) -> None:
    steps.loop(out.shape[0], lambda group: emit_pack(steps, out.at(group), matrices.at(group)))


def _depthwise(
    b: FragmentBuilder, out: View, x: View, filters: View, window: Window, epilogue: Epilogue
) -> None:
    multiplier, channels = filters.shape[1], out.shape[3]
    if multiplier > 1:
        repeated = x.restrided((*x.shape, multiplier), (*x.strides, 0))
        x = b.dense(repeated).reshaped(*x.shape[:3], channels)
    taps = filters.at(0, axis=4).permuted((2, 3, 0, 1))
    sums = out if epilogue.residual is None else b.temporary(out.shape)
    function = epilogue.function if epilogue.residual is None else IDENTITY
    window, (x, lying) = lying_down(window, x, sums)
    rows, width = lying.shape[0] * lying.shape[1], lying.shape[2]
    row_cycles = width * divide_up(channels, b.lanes) * (2 + math.prod(window.kernel) / 2)
    tasks, rows_per_task = b.split(rows, row_cycles + function.cycles * width * channels)
    b.emit(
        "depthwise",
        tasks,
        x=x,
        filter=b.derived(taps, taps.shape, "taps", copy),
        bias=epilogue.bias,
        out=sums,
        window=window_words(window, x, lying),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
        activation=function,
    )
    if epilogue.residual is not None:
        _finish(b, out, sums, epilogue)


def _finish(b: FragmentBuilder, out: View, sums: View, epilogue: Epilogue) -> None:
    """The residual and the activation, where no kernel has done them."""
    if epilogue.residual is None:
        elementwise(b, lib.OPERATION_APPLY, out, sums, then=epilogue.function)
    else:
        elementwise(b, lib.OPERATION_ADD, out, sums, epilogue.residual, then=epilogue.function)
