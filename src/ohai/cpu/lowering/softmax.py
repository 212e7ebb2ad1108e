"""Softmax and its logarithm."""

from __future__ import annotations

import math

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.views import View
from ohai.ops.shapes import inverse
from ohai.ops.softmax import LogSoftmax, Softmax


@lowers(Softmax, LogSoftmax)
def lower_softmax(b: FragmentBuilder, op: Softmax | LogSoftmax) -> None:
    x = b.input(0)
    axis = op.resolved_axis(x.rank)
    order = [*(other for other in range(x.rank) if other != axis), axis]
    rows = b.dense(x.permuted(order))
    in_order = math.prod(x.shape[axis + 1 :]) == 1
    out = b.output(over=x) if in_order else b.temporary(rows.shape)
    shape = (x.size // x.shape[axis], x.shape[axis])
    softmax_rows(b, out.reshaped(*shape), rows, logarithm=isinstance(op, LogSoftmax))
    if not in_order:
        b.result(out.permuted(inverse(order)))


def softmax_rows(
    b: FragmentBuilder,
    out: View,
    x: View,
    scale: float = 1,
    mask: View | None = None,
    *,
    logarithm: bool = False,
    clears_nan: bool = False,
) -> None:
    """`out` is a dense matrix, and `x` lies like it. `mask` has dense rows."""
    rows, length = out.shape
    tasks, rows_per_task = b.split(rows, 50 + 1.5 * length)
    b.emit(
        "softmax",
        tasks,
        x=x,
        mask=mask,
        out=out,
        rows=rows,
        length=length,
        mask_stride=0 if mask is None else mask.strides[0],
        rows_per_task=rows_per_task,
        logarithm=logarithm,
        clears_nan=clears_nan,
        scale=scale,
    )
