"""Operators that compute on int8, between conversions."""

from __future__ import annotations

import math

import numpy as np

from ohai.cpu.lowering.integer.layers import Bounds, lower_convolution, lower_dense_layer
from ohai.cpu.lowering.quantization import EVERY_BYTE, look_up, walk
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.elementwise import arranged
from ohai.cpu.lowering.shared.windows import window_words
from ohai.cpu.planning.homes import parts
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.graph import dtypes
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.integer import Quantized
from ohai.ops.joining import Concat
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import MaxPoolFusion
from ohai.support.integers import divide_up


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
            table = op.reference(EVERY_BYTE.view(np.int8))
            look_up(b, table, *arranged(b, b.input(0, dtypes.INT8)))


def _concatenate(b: FragmentBuilder, op: Quantized, core: Concat) -> None:
    places = parts(core, b.output(strided=True), b.operands)
    for place, x, decoder in zip(places, b.inputs, op.decoders, strict=True):
        if x.size:
            table = op.encoder.reference(decoder.reference(EVERY_BYTE.view(np.int8)))
            look_up(b, table, place, x)


def _arithmetic(b: FragmentBuilder, op: Quantized, core: AddFusion | SubFusion | MulFusion) -> None:
    grids, target = [decoder.quantization for decoder in op.decoders], op.encoder.quantization
    left, right, step = (grid.scale.item() for grid in (*grids, target))
    *zero_points, shift = (grid.zero_point.item() for grid in (*grids, target))
    if isinstance(core, MulFusion):
        scales = left * right / step, 0.0
    else:
        scales = left / step, (-right if isinstance(core, SubFusion) else right) / step
        shift -= zero_points[0] * scales[0] + zero_points[1] * scales[1]
    walk(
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
