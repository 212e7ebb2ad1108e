"""Conversions to int8, and the operators that compute on it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.elementwise import arranged
from ohai.cpu.lowering.images import window_words
from ohai.cpu.lowering.int8_layers import Bounds, lower_convolution, lower_dense_layer
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.planning.homes import parts
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Walk, cast, copy, elementwise
from ohai.cpu.steps.views import View
from ohai.graph import Array, dtypes
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.integer import Quantized
from ohai.ops.joining import Concat
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import MaxPoolFusion
from ohai.ops.quantization import (
    RANGE_OF_A_CONSTANT,
    DynamicDequantize,
    DynamicQuant,
    QuantDTypeCast,
    Quantize,
)
from ohai.support.integers import divide_up

_BYTE_TYPES = (dtypes.INT8, dtypes.UINT8)
_EVERY_BYTE = np.arange(256, dtype=np.uint8)


@lowers(Quantized)
def lower_quantized(b: FragmentBuilder, op: Quantized) -> None:
    """It takes the forms that `passes.rewrites.integer` makes."""
    match core := op.core:
        case Conv2DFusion():
            lower_convolution(b, op, core)
        case MatMulFusion() | FullConnection():
            lower_dense_layer(b, op, core)
        case AddFusion() | SubFusion() | MulFusion():
            _arithmetic(b, op, core)
        case MaxPoolFusion():
            _max_pool(b, core)
        case Concat():
            _concatenate(b, op, core)
        case _:
            table = op.reference(_EVERY_BYTE.view(np.int8))
            _look_up(b, table, *arranged(b, b.input(0, dtypes.INT8)))


@lowers(Quantize)
def lower_quantize(b: FragmentBuilder, op: Quantize) -> None:
    grid = op.quantization
    if op.dtype not in _BYTE_TYPES or grid.offset is not None:
        raise NotNative
    out, x = arranged(b, b.input(0))
    scale = b.table(grid.along_axis(grid.scale, x.rank))
    _quantize(b, out, x, scale, b.table(grid.along_axis(grid.zero_point, x.rank), dtypes.INT32))


@lowers(QuantDTypeCast)
def lower_sign_change(b: FragmentBuilder, op: QuantDTypeCast) -> None:
    x = b.input(0, None)
    if x.dtype not in _BYTE_TYPES:
        raise NotNative
    _look_up(b, op.reference(_EVERY_BYTE.view(x.dtype)), *arranged(b, x))


@lowers(DynamicQuant)
def lower_dynamic_quantize(b: FragmentBuilder, op: DynamicQuant) -> None:
    if len(b.types) != 3:
        raise NotNative
    x, scale, zero_point = b.dense(b.input(0)), b.output(1), b.output(2)
    low, high = b.temporary(scale.shape), b.temporary(scale.shape)
    reduce(b, low, x, op.range_axes(x.rank), lib.REDUCTION_MINIMUM)
    reduce(b, high, x, op.range_axes(x.rank), lib.REDUCTION_MAXIMUM)
    b.emit(
        "fit_grids",
        1,
        low=low,
        high=high,
        scale=scale,
        zero_point=zero_point,
        count=scale.size,
        symmetric=op.symmetric,
        extent_of_a_constant=RANGE_OF_A_CONSTANT,
    )
    _quantize(b, b.output(), x, scale, zero_point)


@lowers(DynamicDequantize)
def lower_dynamic_dequantize(b: FragmentBuilder, op: DynamicDequantize) -> None:
    out, zero_point = b.output(), b.temporary(b.operands[2].shape)
    cast(b, zero_point, b.input(2, None))
    cast(b, out, b.input(0, None))
    elementwise(b, lib.OPERATION_SUBTRACT, out, out, zero_point)
    elementwise(b, lib.OPERATION_MULTIPLY, out, out, b.input(1))


def _walk(
    b: FragmentBuilder, kernel: str, cycles: float, out: View, *inputs: View, **others: Any
) -> None:
    views = [out, *(x.broadcast(out.shape) for x in inputs)]
    tasks, words = Walk.over(views).with_unit_run(views).split(b, cycles)
    b.emit(kernel, tasks, operands=views, walk=words, **others)


def _quantize(b: FragmentBuilder, out: View, x: View, scale: View, zero_point: View) -> None:
    _walk(b, "quantize", 0.7, out, x, scale, zero_point, is_unsigned=out.dtype == dtypes.UINT8)


def _look_up(b: FragmentBuilder, table: Array, out: View, x: View) -> None:
    """`table` has the result for each byte of `x`, read as unsigned."""
    if table.tobytes() == _EVERY_BYTE.tobytes():
        copy(b, out, x)
    else:
        _walk(b, "look_up", 1, out, x, b.table(table, table.dtype).at(0))


def _concatenate(b: FragmentBuilder, op: Quantized, core: Concat) -> None:
    places = parts(core, b.output(strided=True), b.operands)
    for place, x, decoder in zip(places, b.inputs, op.decoders, strict=True):
        if x.size:
            table = op.encoder.reference(decoder.reference(_EVERY_BYTE.view(np.int8)))
            _look_up(b, table, place, x)


def _arithmetic(b: FragmentBuilder, op: Quantized, core: AddFusion | SubFusion | MulFusion) -> None:
    grids, target = [decoder.quantization for decoder in op.decoders], op.encoder.quantization
    left, right, step = (grid.scale.item() for grid in (*grids, target))
    *zero_points, shift = (grid.zero_point.item() for grid in (*grids, target))
    if isinstance(core, MulFusion):
        scales = left * right / step, 0.0
    else:
        scales = left / step, (-right if isinstance(core, SubFusion) else right) / step
        shift -= zero_points[0] * scales[0] + zero_points[1] * scales[1]
    _walk(
        b,
        "int8_arithmetic",
        0.5,
        *arranged(b, b.input(0, dtypes.INT8), b.input(1, dtypes.INT8)),
        multiplies=isinstance(core, MulFusion),
        zero_points=zero_points,
        scales=scales,
        shift=shift,
        **Bounds.of(op, core.activation_type)._asdict(),
    )


def _max_pool(b: FragmentBuilder, core: MaxPoolFusion) -> None:
    x, out = b.with_dense_rows(b.input(0, dtypes.INT8)), b.output(strided=True)
    window, rows, channels = core.window(x.shape), out.shape[0] * out.shape[1], out.shape[3]
    taps = math.prod(map(min, window.kernel, x.shape[1:3]))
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
