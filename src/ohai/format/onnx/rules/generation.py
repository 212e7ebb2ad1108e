"""Tensors made from a description. At fixed shapes, most are folded before they get here."""

from __future__ import annotations

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    Untranslatable,
    int64s,
)
from ohai.format.onnx.registry import INTEGERS, NUMBERS, require_type, rule
from ohai.format.onnx.rules.reshaping import integers
from ohai.graph import Operator, dtypes
from ohai.ops import generation as ops


@rule(ops.Shape, ops.Size)
def measure(b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor) -> Source:
    return b.cast(b.op(op.primitive, x), dtypes.INT32)


@rule(ops.FilledLike)
def filled_like(b: OnnxBuilder, op: ops.FilledLike, results: Results, x: OnnxTensor) -> Source:
    return b.op("Expand", x.scalar(op.filler), b.op("Shape", x))


@rule(ops.Fill)
def fill(
    b: OnnxBuilder, op: Operator, results: Results, value: OnnxTensor, shape: OnnxTensor
) -> Source:
    scalar = b.reshape(value, ())
    return b.op("Expand", scalar, integers(b, shape)) if results[0].rank else scalar


@rule(ops.FillV2)
def fill_v2(
    b: OnnxBuilder, op: ops.FillV2, results: Results, first: OnnxTensor, second: OnnxTensor
) -> Source:
    if op.shape_comes_first(first.operand, second.operand):
        first, second = second, first
    return fill(b, op, results, first, second)


@rule(ops.ConstantOfShape)
def constant_of_shape(b: OnnxBuilder, op: Operator, results: Results, shape: OnnxTensor) -> Source:
    return b.op("Expand", op.reference(int64s(())), integers(b, shape))


@rule(ops.Range, types=NUMBERS - {dtypes.FLOAT16})
def sequence(
    b: OnnxBuilder, op: Operator, results: Results, start: OnnxTensor, *others: OnnxTensor
) -> Source:
    if not others:
        raise Untranslatable("its bounds must be inputs")
    bounds: list[Source] = [start, *others, start.scalar(1)]
    return b.op("Range", *(b.reshape(bound, ()) for bound in bounds[:3]))


@rule(ops.OneHot, types=INTEGERS)
def one_hot(
    b: OnnxBuilder,
    op: ops.OneHot,
    results: Results,
    indices: OnnxTensor,
    depth: OnnxTensor,
    *values: OnnxTensor,
) -> Source:
    """Spelt out, since ONNX's operator has kernels for few types and always wraps negatives."""
    require_type(results[0], NUMBERS)
    axis, count = op.axis % results[0].rank, results[0].size(op.axis)
    hot: Source = indices
    if len(values) == 1:
        pair = b.reshape(values[0], (2,))
        off, on = (b.op("Gather", pair, np.array(index, np.int64)) for index in (0, 1))
        is_negative = b.op("Less", hot, indices.scalar(0))
        hot = b.op("Where", is_negative, b.op("Add", hot, indices.scalar(count)), hot)
    else:
        on, off = (b.name(b.reshape(value, ())) for value in values)
    classes = np.arange(count, dtype=indices.dtype).reshape(-1, *(1,) * (indices.rank - axis))
    return b.op("Where", b.op("Equal", b.op("Unsqueeze", hot, int64s([axis])), classes), on, off)
