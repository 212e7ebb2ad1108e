"""Softmax and its logarithm."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source
from ohai.format.onnx.registry import FLOATS, rule
from ohai.ops.softmax import LogSoftmax, Softmax


@rule(Softmax, LogSoftmax, types=FLOATS)
def softmax(b: OnnxBuilder, op: Softmax | LogSoftmax, results: Results, x: OnnxTensor) -> Source:
    return b.op(op.primitive, x, axis=op.resolved_axis(x.rank))
