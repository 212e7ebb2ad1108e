"""Operators that choose elements by their values or by a condition."""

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
from ohai.format.onnx.registry import NUMBERS, require_type, rule
from ohai.format.onnx.rules.reduction import reduced
from ohai.graph import Operator, dtypes
from ohai.ops import selection
from ohai.ops.selection import ArgExtreme, TopKFusion


@rule(selection.Where, selection.Select)
def choose(
    b: OnnxBuilder, op: Operator, results: Results, condition: OnnxTensor, *choices: OnnxTensor
) -> list[Source]:
    if not choices:
        raise Untranslatable("its shapes depend on data")
    if_true, if_false = choices[: len(choices) // 2], choices[len(choices) // 2 :]
    truth = b.truth(condition)
    if isinstance(op, selection.Select) and set(condition.dims) <= {1}:
        if condition.data is not None:
            return list(if_true if condition.data.item() else if_false)
        truth = b.reshape(truth, ())
    for choice in if_true:
        require_type(choice, NUMBERS)
    return [b.op("Where", truth, x, y) for x, y in zip(if_true, if_false, strict=True)]


@rule(selection.MaskedFill, types=NUMBERS)
def masked_fill(
    b: OnnxBuilder,
    op: Operator,
    results: Results,
    x: OnnxTensor,
    mask: OnnxTensor,
    value: OnnxTensor,
) -> Source:
    return b.op("Where", mask, b.reshape(b.cast(value, x.dtype), ()), x)


@rule(selection.Triangle, types=NUMBERS)
def triangle(
    b: OnnxBuilder, op: selection.Triangle, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    rows, columns = x.stand_in.shape[-2:]
    offset = min(max(given[0].values.item(), -rows), columns) if given else 0
    return b.op("Trilu", x, np.array(offset, np.int64), upper=int(op.upper))


@rule(ArgExtreme, types=NUMBERS)
def arg_extreme(b: OnnxBuilder, op: ArgExtreme, results: Results, x: OnnxTensor) -> list[Source]:
    axis, keep = op.axis % x.rank, results[0].rank == x.rank
    values: Source
    if op.top_k == 1:
        extreme = "Max" if op.largest else "Min"
        values = reduced(b, f"Reduce{extreme}", x, (axis,), keep)
        indices = b.op(f"Arg{extreme}", x, axis=axis, keepdims=int(keep))
    else:
        count = int64s([op.top_k])
        values, indices = b.multi("TopK", 2, x, count, axis=axis, largest=int(op.largest))
    return [values] if op.out_max_value else [b.cast(indices, dtypes.INT32), values]


@rule(TopKFusion, types=NUMBERS)
def top_k(
    b: OnnxBuilder, op: TopKFusion, results: Results, x: OnnxTensor, count: OnnxTensor
) -> list[Source]:
    if not op.sorted:
        raise Untranslatable("ONNX leaves the order of unsorted results open")
    k = b.reshape(b.cast(count, dtypes.INT64), (1,))
    values, indices = b.multi("TopK", 2, x, k, axis=op.axis % x.rank)
    return [values, b.cast(indices, dtypes.INT32)]
