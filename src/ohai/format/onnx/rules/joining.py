"""Concatenation and stacking."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source, int64s
from ohai.format.onnx.registry import rule
from ohai.ops import joining


@rule(joining.Concat)
def concat(b: OnnxBuilder, op: joining.Concat, results: Results, *parts: OnnxTensor) -> Source:
    return b.op("Concat", *(part for part in parts if 0 not in part.dims), axis=op.axis)


@rule(joining.Stack)
def stack(b: OnnxBuilder, op: joining.Stack, results: Results, *parts: OnnxTensor) -> Source:
    axis = op.axis % results[0].rank
    return b.op("Concat", *(b.op("Unsqueeze", x, int64s([axis])) for x in parts), axis=axis)
