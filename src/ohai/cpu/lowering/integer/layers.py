"""Convolutions and dense layers on int8 activations and weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.matmul import as_matrices
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.epilogue import activation
from ohai.cpu.lowering.shared.windows import window_words
from ohai.cpu.machine import Machine
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import IDENTITY, apply, cast, elementwise
from ohai.cpu.steps.views import View
from ohai.graph import Array, DType, Quantization, Shape, TensorType, dtypes
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.integer import DynamicProduct, Quantized, is_common_depthwise
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.windows import Window
from ohai.sizes import exceeds, larger, pick, smaller
from ohai.support.integers import divide_up

_STEP_DEPTH = 4
_FIRST_CACHE_BYTES = 32 << 10


class _Multiplier(NamedTuple):
    """What native/kernels/int8_bytes.h or int8_words.h does."""

    factor: DType
    tile_rows: int
    products_per_lane_cycle: int

    @staticmethod
    def of(b: FragmentBuilder) -> _Multiplier:
        if b.isa.multiplies_bytes:
            tile_rows = 6 if b.isa.name == "avxvnni" else 8
            return _Multiplier(dtypes.UINT8, tile_rows, products_per_lane_cycle=8)
        return _Multiplier(dtypes.INT16, tile_rows=4, products_per_lane_cycle=3)

    @property
    def per_lane(self) -> int:
        return 4 // self.factor.itemsize


class Bounds(NamedTuple):
    """The lowest and highest int8 that a node's activation leaves."""

    low: int = -128
    high: int = 127

    @staticmethod
    def of(op: Quantized, kind: ActivationType) -> Bounds:
        bounds = Activation(activation_type=kind).bounds if kind else None
        if bounds is None:
            return Bounds()
        return Bounds(*op.encoder.reference(np.array(bounds, np.float32)).tolist())


class _Weights:
    """A layer's constant as [group, column, depth], and the tables that kernels want of it."""

    def __init__(
        self,
        b: FragmentBuilder,
        index: int,
        grid: Quantization,
        groups: int = 1,
        by_rows: bool = True,
    ) -> None:
        data = b.operands[index].values()
        data = data if by_rows else data.T
        self.matrices = data.reshape(groups, len(data) // groups, -1)
        self.zero_point = int(grid.zero_point[0])
        self.scale = grid.scale.astype(np.float64)
        self.bias = b.operands[index + 1].values() if index + 1 < len(b.operands) else np.zeros(1)
        self.panel_columns = 2 * b.lanes
        self.panels = divide_up(self.matrices.shape[1], self.panel_columns)
        self._builder, self._source = b, b.input(index, dtypes.INT8)
        if not b.is_constant(self._source):
            raise NotNative

    def table(
        self, tag: Hashable, shape: Shape, dtype: DType, fill: Callable[[Array], None]
    ) -> View:
        """What `fill` writes, once, into zeros.

        Layers with tied weights share equal tags, so a tag holds whatever else `fill` reads.
        """

        def fill_zeros(machine: Machine, out: Array) -> None:
            out[...] = 0
            with np.errstate(over="ignore"):
                fill(out)

        form = tag, self.matrices.shape, self.matrices.strides, self.zero_point
        return self._builder.packed([self._source], form, TensorType(dtype, shape), fill_zeros)

    def per_column(
        self, tag: Hashable, values: Callable[[Array], Array], dtype: DType = dtypes.FLOAT32
    ) -> View:
        """`values(matrices)`, which broadcast to all the columns, as [group, padded column]."""
        matrices = self.matrices
        groups, columns, _ = matrices.shape

        def fill(out: Array) -> None:
            row = np.broadcast_to(np.ravel(values(matrices)), (groups * columns,))
            out[:, :columns] = row.reshape(groups, columns)

        return self.table(tag, (groups, self.panels * self.panel_columns), dtype, fill)

    def in_panels(self) -> View:
        """As `struct int8_gemm_args` describes them, for each group."""
        matrices, width = self.matrices, self.panel_columns
        adjacent = _Multiplier.of(self._builder).per_lane
        runs = divide_up(matrices.shape[2], _STEP_DEPTH) * _STEP_DEPTH // adjacent
        shape = len(matrices), self.panels, runs, adjacent * width

        def fill(out: Array) -> None:
            whole = _padded(matrices, width).view(f"i{adjacent}")
            out.view(whole.dtype)[...] = whole.reshape(*shape[:2], width, runs).swapaxes(2, 3)

        return self.table("panels", shape, dtypes.INT8, fill)

    def column_terms(self, input_zero_point: int) -> View:
        """As `struct int8_gemm_args` describes them."""
        if not self._builder.isa.multiplies_bytes:
            return self.per_column("crossed", _crossed, dtypes.INT32)
        origin, excess = self.zero_point, self._builder.isa.byte_offset + input_zero_point
        return self.per_column(
            ("excess", excess), lambda w: excess * _centred_sums(w, origin), dtypes.INT32
        )


def _padded(matrices: Array, width: int = 1) -> Array:
    widths = (0, 0), (0, -matrices.shape[1] % width), (0, -matrices.shape[2] % _STEP_DEPTH)
    return np.ascontiguousarray(np.pad(matrices, widths))


def _centred_sums(matrices: Array, zero_point: int) -> Array:
    return np.asarray(matrices.sum(-1, np.int64) - zero_point * matrices.shape[2])


def _crossed(matrices: Array) -> Array:
    w = _padded(matrices)
    products = (w[..., i::4].astype(np.int16) * w[..., i + 2 :: 4] for i in (0, 1))
    return np.asarray(sum(product.sum(-1, np.int32) for product in products))


class _Finish(NamedTuple):
    """What turns a layer's sums into its results."""

    scale: View
    shift: View
    zero_point: int = 0  # Of the input.
    bounds: Bounds = Bounds()


def _requantization(op: Quantized, weights: _Weights, kind: ActivationType) -> _Finish:
    source, target = op.decoders[0].quantization, op.encoder.quantization
    scale = weights.scale * source.scale / target.scale
    shift = weights.bias.astype(np.float64) / target.scale + target.zero_point
    return _Finish(
        weights.per_column((op, "scale"), lambda _: scale),
        weights.per_column((op, "shift"), lambda _: shift),
        int(source.zero_point[0]),
        Bounds.of(op, kind),
    )


def lower_convolution(b: FragmentBuilder, op: Quantized, core: Conv2DFusion) -> None:
    x, shape = b.with_dense_rows(b.input(0, dtypes.INT8)), b.operands[1].shape
    window, groups = core.window(x.shape, shape), core.groups(x.shape, shape)
    is_depthwise = is_common_depthwise(shape, window, groups, b.lanes)
    weights = _Weights(b, 1, op.decoders[1].quantization, 1 if is_depthwise else groups)
    finish = _requantization(op, weights, core.activation_type)
    if is_depthwise:
        _depthwise(b, b.output(strided=True), x, window, weights, finish)
    else:
        _multiply(b, b.output(), x, window, weights, finish)


def lower_dense_layer(
    b: FragmentBuilder, op: Quantized, core: MatMulFusion | FullConnection
) -> None:
    x, by_rows = b.input(0, dtypes.INT8), True
    if isinstance(core, MatMulFusion):
        x, by_rows = as_matrices(x, core.transpose_a), core.transpose_b
    weights = _Weights(b, 1, op.decoders[1].quantization, by_rows=by_rows)
    _multiply_rows(b, b.output(), x, weights, _requantization(op, weights, core.activation_type))


@lowers(DynamicProduct)
def lower_dynamic_product(b: FragmentBuilder, op: DynamicProduct) -> None:
    """The input's zero point may lie far outside int8, so it goes into the columns' shifts."""
    x = as_matrices(b.input(0, dtypes.INT8), op.core.transpose_a)
    weights = _Weights(b, 3, op.decoder.quantization, by_rows=op.core.transpose_b)
    steps, bias, origin = weights.scale, weights.bias, weights.zero_point
    own_scale = weights.per_column((op, "scale"), lambda _: steps)
    negated_sums = weights.per_column("sums", lambda w: -_centred_sums(w, origin))
    scale, shift = b.temporary(own_scale.shape), b.temporary(own_scale.shape)
    elementwise(b, lib.OPERATION_MULTIPLY, scale, own_scale, b.input(1).reshaped())
    cast(b, shift, b.input(2, dtypes.INT32).reshaped())
    elementwise(b, lib.OPERATION_MULTIPLY, shift, shift, negated_sums)
    own_shift = weights.per_column((op, "shift"), lambda _: bias)
    elementwise(b, lib.OPERATION_MULTIPLY_ADD, shift, shift, scale, own_shift)
    out = b.output()
    _multiply_rows(b, out, x, weights, _Finish(scale, shift))
    if (function := activation(op.core)) != IDENTITY:
        apply(b, function, out, out)


def _multiply_rows(
    b: FragmentBuilder, out: View, x: View, weights: _Weights, finish: _Finish
) -> None:
    _, columns, depth = weights.matrices.shape
    rows = x.size // depth
    x = b.with_dense_rows(b.reshaped(x, (1, 1, rows, depth)))
    window = Window((1, 1), (1, 1), (1, 1), (0, 0), (1, rows))
    _multiply(b, out.reshaped(1, 1, rows, columns), x, window, weights, finish)


def _multiply(
    b: FragmentBuilder, out: View, x: View, window: Window, weights: _Weights, finish: _Finish
) -> None:
    """`out` is dense, and `x` has dense rows."""
    groups, columns, depth = weights.matrices.shape
    rows, channels = math.prod(out.shape[:3]), x.shape[3] // groups
    terms, panels = weights.column_terms(finish.zero_point), weights.in_panels()
    multiplier = _Multiplier.of(b)
    vector = multiplier.per_lane * b.lanes
    stride = (divide_up(depth, vector) + 1) * vector
    # It serves every group, so it is measured from the last one's start.
    extent = channels + sum(larger(0, (x.shape[i] - 1) * x.strides[i]) for i in range(3))

    def one_group(group: int) -> None:
        tiling = _tile(b, rows, depth, weights)
        block_rows = divide_up(tiling.block_rows, b.lanes) * b.lanes
        b.emit(
            "int8_gemm",
            divide_up(rows, tiling.rows_per_task) * tiling.column_tasks,
            x=x.at(group * channels, axis=3),
            weights=panels.at(group),
            column_terms=terms.at(group),
            scale=finish.scale.at(group),
            shift=finish.shift.at(group),
            out=out.at(group * columns, axis=3),
            block=b.scratch((block_rows, stride), multiplier.factor),
            sums=b.scratch((block_rows, weights.panel_columns), dtypes.INT32),
            window=window_words(window, x, out),
            channels=channels,
            rows=rows,
            columns=columns,
            x_extent=extent,
            zero_point=finish.zero_point,
            weight_zero_point=weights.zero_point,
            gives_floats=out.dtype == dtypes.FLOAT32,
            block_stride=stride,
            **finish.bounds._asdict(),
            **tiling._asdict(),
        )

    b.loop(groups, one_group, parallel=groups >= 4 * b.threads)


class _Tiling(NamedTuple):
    rows_per_task: int
    panels_per_task: int
    column_tasks: int
    block_rows: int


def _tile(b: FragmentBuilder, rows: int, depth: int, weights: _Weights) -> _Tiling:
    """Tasks that split the columns each gather the same rows, so only few rows are split so."""
    columns = weights.panels * weights.panel_columns
    factor, tile_rows, products_per_lane_cycle = _Multiplier.of(b)
    row_cycles = columns * (depth / products_per_lane_cycle + 3) / b.lanes
    wanted = b.task_count(larger(rows, tile_rows) * row_cycles)
    by_columns = pick(exceeds(columns, 8 * rows), smaller(wanted, b.threads, weights.panels), 1)
    panels_per_task = divide_up(weights.panels, by_columns)
    column_tasks = divide_up(weights.panels, panels_per_task)
    row_tasks = pick(exceeds(b.threads, column_tasks), divide_up(wanted, column_tasks), 1)
    rows_per_task = divide_up(rows, row_tasks * tile_rows) * tile_rows

    # Each block is a pass over the weights, which is cheap only while they stay in the cache.
    is_cached = columns * depth <= b.cache_bytes // 2
    room = _FIRST_CACHE_BYTES // 2 if is_cached else b.cache_bytes // 2
    row_bytes = factor.itemsize * depth + 24 * b.lanes
    most = min(max(room // row_bytes, 4 * tile_rows), lib.INT8_GEMM_MOST_BLOCK_ROWS)
    blocks = divide_up(rows_per_task, most - most % tile_rows)
    block_rows = divide_up(rows_per_task, blocks * tile_rows) * tile_rows
    return _Tiling(rows_per_task, panels_per_task, column_tasks, block_rows)


def _depthwise(
    b: FragmentBuilder, out: View, x: View, window: Window, weights: _Weights, finish: _Finish
) -> None:
    filters, origin = weights.matrices[0], weights.zero_point
    (channels, taps), zero_point = filters.shape, finish.zero_point

    def fill(table: Array) -> None:
        table[:-1] = filters.T.astype(np.float32) - origin
        table[-1] = -zero_point * table[:-1].sum(0)

    table = weights.table(("taps", zero_point), (taps + 1, channels), dtypes.FLOAT32, fill)
    rows = out.shape[0] * out.shape[1]
    tasks, rows_per_task = b.split(rows, out.shape[2] * divide_up(channels, b.lanes) * taps)
    b.emit(
        "int8_depthwise",
        tasks,
        x=x,
        filter=table,
        start=table.at(taps),
        scale=finish.scale,
        shift=finish.shift,
        out=out,
        window=window_words(window, x, out),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
        zero_point=zero_point,
        **finish.bounds._asdict(),
    )
