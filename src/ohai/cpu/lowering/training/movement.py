"""Gradients of the operators that slice and gather."""

from __future__ import annotations

from ohai.cpu.builder import Builder
from ohai.cpu.lowering.indexing import index_input
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.training.formulas import flat
from ohai.cpu.steps import divide_up
from ohai.cpu.strided import copy
from ohai.graph import Operand, Operator, dtypes
from ohai.ops.movement_gradients import StridedSliceGrad
from ohai.ops.scatter import UnsortedSegmentSum


@lowers(StridedSliceGrad)
def lower_slice_gradient(b: Builder, op: StridedSliceGrad) -> None:
    dy, out = b.input(0, None), b.output(strided=True)
    copy(b, out, b.table(0, out.dtype))
    (region,) = op.forward().regions(Operand(out.dtype, out.shape), *b.operands[2:])
    for axis, indices in enumerate(region):
        out = out.along(axis, indices)
    copy(b, out, b.reshaped(dy, out.shape))


@lowers(UnsortedSegmentSum)
def lower_segment_sum(b: Builder, op: Operator) -> None:
    x, ids, out = flat(b, 0), index_input(b, 1), b.output()
    rows = out.shape[0]
    # Every task reads every id, so more tasks than threads would only repeat that.
    rows_per_task = divide_up(rows, min(b.threads, b.task_count((out.size + x.size) / 4)))
    b.emit(
        "segment_sum",
        divide_up(rows, rows_per_task),
        x=x,
        ids=ids,
        out=out,
        count=ids.size,
        rows=rows,
        row_length=out.size // rows,
        wide=ids.dtype == dtypes.INT64,
        rows_per_task=rows_per_task,
    )
