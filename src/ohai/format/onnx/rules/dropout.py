"""Dropout, which does nothing outside training."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source
from ohai.format.onnx.registry import rule
from ohai.graph import Operator
from ohai.ops.dropout import Dropout


@rule(Dropout)
def dropout(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> list[Source]:
    return [x, b.op("Expand", x.scalar(1), b.op("Shape", x))]
