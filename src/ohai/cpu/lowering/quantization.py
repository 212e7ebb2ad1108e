"""Conversions between real numbers and integers."""

from __future__ import annotations

from typing import Any

from ohai._kernels import lib
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.elementwise import arranged
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Walk, cast, elementwise
from ohai.cpu.steps.views import View
from ohai.graph import Array, dtypes
from ohai.ops.integer import EVERY_BYTE
from ohai.ops.quantization import (
    RANGE_OF_A_CONSTANT,
    Dequantize,
    DynamicDequantize,
    DynamicQuant,
    DynamicQuantWithZero,
    QuantDTypeCast,
    Quantize,
)

_BYTE_TYPES = (dtypes.INT8, dtypes.UINT8)


@lowers(Dequantize)
def lower_dequantize(b: FragmentBuilder, op: Dequantize) -> None:
    out, q = arranged(b, b.input(0, None))
    parameters = op.quantization
    if q.dtype in _BYTE_TYPES and not parameters.per_channel and parameters.offset is None:
        grid = {"scale": parameters.scale.item(), "zero_point": parameters.zero_point.item()}
        walk(b, "dequantize", 0.2, out, q, is_unsigned=q.dtype == dtypes.UINT8, **grid)
        return
    cast(b, out, q)

    def table(values: Array) -> View:
        return b.table(parameters.along_axis(values, q.rank))

    offset = b.table(0) if parameters.offset is None else table(parameters.offset)
    elementwise(b, lib.OPERATION_SUBTRACT, out, out, table(parameters.zero_point))
    elementwise(b, lib.OPERATION_MULTIPLY_ADD, out, out, table(parameters.scale), offset)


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
    look_up(b, op.reference(EVERY_BYTE.view(x.dtype)), x)


@lowers(DynamicQuant, DynamicQuantWithZero)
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
        spans_zero=op.spans_zero,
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


def walk(
    b: FragmentBuilder, kernel: str, cycles: float, out: View, *inputs: View, **others: Any
) -> None:
    views = [out, *(x.broadcast(out.shape) for x in inputs)]
    tasks, words = Walk.over(views).with_unit_run(views).split(b, cycles)
    b.emit(kernel, tasks, operands=views, walk=words, **others)


def _quantize(b: FragmentBuilder, out: View, x: View, scale: View, zero_point: View) -> None:
    walk(b, "quantize", 0.7, out, x, scale, zero_point, is_unsigned=out.dtype == dtypes.UINT8)


def look_up(b: FragmentBuilder, table: Array, x: View) -> None:
    """`table` has the result for each byte of `x`, read as unsigned."""
    walk(b, "look_up", 3 / b.lanes, *arranged(b, x), b.table(table, table.dtype).at(0))
