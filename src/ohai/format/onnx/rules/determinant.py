"""Determinants."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source
from ohai.format.onnx.registry import FLOATS, rule
from ohai.ops.determinant import Det


@rule(Det, types=FLOATS)
def determinant(b: OnnxBuilder, op: Det, results: Results, x: OnnxTensor) -> Source:
    return b.op("Det", x)
