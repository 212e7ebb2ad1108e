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
from ohai.graph import Array, Operator, Quantization, dtypes
from ohai.ops.quantization import Dequantize, QuantDTypeCast, Quantize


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
    steps = b.op("Add", b.op("Div", real, scale), zero_point)
    bounds = np.iinfo(op.dtype)
    steps = b.op("Clip", steps, np.array(bounds.min, np.float32), np.array(bounds.max, np.float32))
    almost_half = np.array(np.nextafter(np.float32(0.5), np.float32(0)))
    magnitude = b.op("Floor", b.op("Add", b.op("Abs", steps), almost_half))
    return b.cast(b.op("Mul", magnitude, b.op("Sign", steps)), op.dtype)


@rule(QuantDTypeCast)
def plain_cast(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    target = results[0].dtype
    if x.dtype == target or target.kind == "f":
        return b.cast(x, target)
    shift = np.array(128 if target == dtypes.UINT8 else -128, np.int32)
    return b.cast(b.op("Add", b.cast(x, dtypes.INT32), shift), target)


def _parameters(quantization: Quantization, rank: int) -> tuple[Array, Array, Array | None]:
    def aligned(parameter: Array) -> Array:
        return quantization.along_axis(parameter.astype(np.float32), rank)

    offset = None if quantization.offset is None else aligned(quantization.offset)
    return aligned(quantization.scale), aligned(quantization.zero_point), offset
