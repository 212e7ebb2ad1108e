"""Scatters, and sums by segment."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.indexing import index_elements, index_input
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.formulas import flat
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.graph import Operator, dtypes
from ohai.ops.scatter import (
    ScatterElements,
    ScatterNd,
    ScatterNdUpdate,
    TensorScatterAdd,
    TensorScatterMax,
    UnsortedSegmentSum,
)
from ohai.sizes import smaller
from ohai.support.integers import divide_up

_MODES = {TensorScatterAdd: lib.SCATTER_ADD, TensorScatterMax: lib.SCATTER_MAXIMUM}


@lowers(ScatterElements)
def lower_scatter_elements(b: FragmentBuilder, op: ScatterElements) -> None:
    out = b.output()
    copy(b, out, b.input(0, None))
    if 0 not in b.inputs[1].shape:
        updates = b.dense(b.input(2, None))
        index_elements(b, updates, index_input(b, 1), out, op.axis % out.rank, scatters=True)


@lowers(ScatterNd, ScatterNdUpdate, TensorScatterAdd, TensorScatterMax)
def lower_scatter(b: FragmentBuilder, op: Operator) -> None:
    first = 0 if isinstance(op, ScatterNd) else 1
    if 0 in b.inputs[first].shape:
        copy(b, b.output(), b.input(0, None) if first else b.table(0, b.types[0].dtype))
        return
    mode, x = _MODES.get(type(op), lib.SCATTER_UPDATE), b.input(0, None) if first else None
    scatter(b, b.output(), x and b.dense(x), first, mode)


def scatter(b: FragmentBuilder, out: View, x: View | None, first: int, mode: int) -> None:
    """`x` may be `out`, or None for zeros. Input `first` is the indices; the updates follow."""
    takes_any_word = mode == lib.SCATTER_UPDATE and out.dtype.itemsize in (4, 8)
    updates = b.dense(b.input(first + 1, None if takes_any_word else dtypes.FLOAT32))
    indices = index_input(b, first)
    depth = indices.shape[-1]
    if depth > lib.SCATTER_RANK:
        raise NotNative
    rows = math.prod(out.shape[:depth])
    row_length = math.prod(out.shape[depth:]) * (out.dtype.itemsize // 4)
    # Every task reads every index, so more tasks than threads would only repeat that.
    tasks = smaller(b.threads, b.task_count(out.size / 4 + updates.size / 4))
    rows_per_task = divide_up(rows, tasks)
    b.emit(
        "scatter",
        divide_up(rows, rows_per_task),
        x=x,
        indices=indices,
        updates=updates,
        out=out,
        count=indices.size // depth,
        depth=depth,
        shape=out.shape[:depth],
        rows=rows,
        row_length=row_length,
        wide=indices.dtype == dtypes.INT64,
        mode=mode,
        rows_per_task=rows_per_task,
        counts_back=mode != lib.SCATTER_MAXIMUM,
    )


@lowers(UnsortedSegmentSum)
def lower_segment_sum(b: FragmentBuilder, op: Operator) -> None:
    x, ids, out = flat(b, 0), index_input(b, 1), b.output()
    rows = out.shape[0]
    # Every task reads every id, so more tasks than threads would only repeat that.
    rows_per_task = divide_up(rows, smaller(b.threads, b.task_count((out.size + x.size) / 4)))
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
