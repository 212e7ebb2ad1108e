"""Gathers and scatters."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.builder import Builder
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps import NotNative
from ohai.cpu.strided import RANK
from ohai.cpu.views import View
from ohai.graph import Operator, dtypes
from ohai.ops.indexing import Gather
from ohai.ops.scatter import ScatterNd, ScatterNdUpdate, TensorScatterAdd, TensorScatterMax
from ohai.support.integers import divide_up

_MODES = {TensorScatterAdd: lib.SCATTER_ADD, TensorScatterMax: lib.SCATTER_MAXIMUM}


def index_input(b: Builder, position: int) -> View:
    indices = b.input(position, None)
    if indices.dtype not in (dtypes.INT32, dtypes.INT64):
        raise NotNative
    return b.dense(indices)


@lowers(Gather)
def lower_gather(b: Builder, op: Gather) -> None:
    x = b.input(0, None)
    axis = b.operands[2].one_int() % x.rank if len(b.operands) > 2 else 0
    length, chosen = x.shape[axis], b.operands[1].data
    is_slice = chosen is not None and chosen.size == 1 and -length <= chosen.item() < length
    if chosen is not None and is_slice and max(x.rank, b.types[0].rank) <= RANK:
        b.result(x.at(chosen.item() % length, axis).reshaped(*b.types[0].shape))
        return
    indices, outer = index_input(b, 1), math.prod(x.shape[:axis])
    row_bytes = math.prod(x.shape[axis + 1 :]) * x.dtype.itemsize
    tasks, rows_per_task = b.split(outer * indices.size, 5 + row_bytes / 16)
    b.emit(
        "gather",
        tasks,
        x=b.dense(x),
        indices=indices,
        out=b.output(),
        outer=outer,
        length=length,
        count=indices.size,
        row_bytes=row_bytes,
        wide=indices.dtype == dtypes.INT64,
        rows_per_task=rows_per_task,
    )


@lowers(ScatterNd, ScatterNdUpdate, TensorScatterAdd, TensorScatterMax)
def lower_scatter(b: Builder, op: Operator) -> None:
    first = 0 if isinstance(op, ScatterNd) else 1
    mode, out = _MODES.get(type(op), lib.SCATTER_UPDATE), b.output()
    takes_any_word = mode == lib.SCATTER_UPDATE and out.dtype.itemsize == 4
    updates = b.dense(b.input(first + 1, None if takes_any_word else dtypes.FLOAT32))
    indices = index_input(b, first)
    depth = indices.shape[-1]
    if depth > lib.SCATTER_RANK:
        raise NotNative
    rows, row_length = math.prod(out.shape[:depth]), math.prod(out.shape[depth:])
    # Every task reads every index, so more tasks than threads would only repeat that.
    tasks = min(b.threads, b.task_count(out.size / 4 + updates.size / 4))
    rows_per_task = divide_up(rows, tasks)
    b.emit(
        "scatter",
        divide_up(rows, rows_per_task),
        x=b.dense(b.input(0, None)) if first else None,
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
