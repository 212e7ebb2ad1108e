"""Conversions between real numbers and integers. ONNX's own round ties the other way."""

from __future__ import annotations

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
)
from ohai.format.onnx.registry import FLOATS, require_type, rule
from ohai.graph import Array, DType, Operator, Quantization, dtypes
from ohai.ops.quantization import (
    RANGE_OF_A_CONSTANT,
    Dequantize,
    DynamicDequantize,
    DynamicQuant,
    QuantDTypeCast,
    Quantize,
)


@rule(Dequantize)
def dequantize(b: OnnxBuilder, op: Dequantize, results: Results, q: OnnxTensor) -> Source:
    scale, zero_point, offset = _parameters(op.quantization, q.rank)
    real = b.op("Mul", b.op("Sub", b.cast(q, dtypes.FLOAT32), zero_point), scale)
    return real if offset is None else b.op("Add", real, offset)


@rule(Quantize, types=FLOATS)
def quantize(b: OnnxBuilder, op: Quantize, results: Results, x: OnnxTensor) -> Source:
    require_type(results[0], frozenset({dtypes.INT8, dtypes.UINT8, dtypes.INT16}))
    scale, zero_point, offset = _parameters(op.quantization, x.rank)
    real = b.cast(x, dtypes.FLOAT32)
    real = real if offset is None else b.op("Sub", real, offset)
    return _nearest(b, b.op("Add", b.op("Div", real, scale), zero_point), op.dtype)


@rule(DynamicQuant, types=FLOATS)
def dynamic_quantize(
    b: OnnxBuilder, op: DynamicQuant, results: Results, x: OnnxTensor
) -> list[Source]:
    axes, real = op.range_axes(x.rank), b.cast(x, dtypes.FLOAT32)
    kinds = "ReduceMin", "ReduceMax"
    low, high = (b.op(kind, real, axes=axes) if axes else real for kind in kinds)
    extent = b.op("Max", b.op("Neg", low), high) if op.symmetric else b.op("Sub", high, low)
    extent = b.op("Where", b.op("Equal", extent, _real(0)), _real(RANGE_OF_A_CONSTANT), extent)
    scale = b.op("Div", extent, _real(127 if op.symmetric else 255))
    exact = b.op("Sub", _real(-128), b.op("Div", low, scale))
    origin = b.op("Mul", scale, _real(0)) if op.symmetric else _round_half_away(b, exact)
    q = _nearest(b, b.op("Add", b.op("Div", real, scale), origin), dtypes.INT8)
    return [q, scale, b.cast(origin, dtypes.INT32)]


@rule(DynamicDequantize)
def dynamic_dequantize(
    b: OnnxBuilder,
    op: Operator,
    results: Results,
    q: OnnxTensor,
    scale: OnnxTensor,
    zero: OnnxTensor,
) -> Source:
    return b.op("Mul", b.op("Sub", b.cast(q, dtypes.FLOAT32), b.cast(zero, dtypes.FLOAT32)), scale)


@rule(QuantDTypeCast)
def plain_cast(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    target = results[0].dtype
    if x.dtype == target or target.kind == "f":
        return b.cast(x, target)
    shift = np.array(128 if target == dtypes.UINT8 else -128, np.int32)
    return b.cast(b.op("Add", b.cast(x, dtypes.INT32), shift), target)


def _real(number: float) -> Array:
    return np.array(number, np.float32)


def _nearest(b: OnnxBuilder, steps: Source, dtype: DType) -> Source:
    bounds = np.iinfo(dtype)
    bounded = b.op("Clip", steps, _real(bounds.min), _real(bounds.max))
    return b.cast(_round_half_away(b, bounded), dtype)


def _round_half_away(b: OnnxBuilder, x: Source) -> Source:
    almost_half = np.array(np.nextafter(np.float32(0.5), np.float32(0)))
    return b.op("Mul", b.op("Floor", b.op("Add", b.op("Abs", x), almost_half)), b.op("Sign", x))


def _parameters(quantization: Quantization, rank: int) -> tuple[Array, Array, Array | None]:
    def aligned(parameter: Array) -> Array:
        return quantization.along_axis(parameter.astype(np.float32), rank)

    offset = None if quantization.offset is None else aligned(quantization.offset)
    return aligned(quantization.scale), aligned(quantization.zero_point), offset
