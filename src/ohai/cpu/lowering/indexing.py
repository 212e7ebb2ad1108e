"""Gathers."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import RANK, Walk
from ohai.cpu.steps.views import View, dense_strides
from ohai.graph import dtypes
from ohai.ops.indexing import Gather, GatherD, GatherNd, ReverseSequence
from ohai.ops.shapes import with_size


def index_input(b: FragmentBuilder, position: int) -> View:
    indices = b.input(position, None)
    if indices.dtype not in (dtypes.INT32, dtypes.INT64):
        raise NotNative
    return b.dense(indices)


@lowers(Gather)
def lower_gather(b: FragmentBuilder, op: Gather) -> None:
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


@lowers(GatherNd)
def lower_gather_slices(b: FragmentBuilder, op: GatherNd) -> None:
    x, indices = b.dense(b.input(0, None)), index_input(b, 1)
    count, depth = math.prod(indices.shape[:-1]), indices.shape[-1]
    if depth > lib.SCATTER_RANK:
        raise NotNative
    row_bytes = math.prod(x.shape[depth:]) * x.dtype.itemsize
    tasks, rows_per_task = b.split(count, 5 * depth + row_bytes / 16)
    b.emit(
        "gather_slices",
        tasks,
        x=x,
        indices=indices,
        out=b.output(),
        count=count,
        depth=depth,
        shape=x.shape[:depth],
        row_bytes=row_bytes,
        wide=indices.dtype == dtypes.INT64,
        rows_per_task=rows_per_task,
    )


@lowers(GatherD)
def lower_gather_elements(b: FragmentBuilder, op: GatherD) -> None:
    x = b.input(0, None)
    index_elements(b, b.output(), index_input(b, 2), x, b.operands[1].one_int() % x.rank)


def index_elements(
    b: FragmentBuilder, items: View, indices: View, tensor: View, axis: int, scatters: bool = False
) -> None:
    """Read `items` from `tensor`, or write them to it, at `indices` along `axis`."""
    starts = tensor.restrided(indices.shape, with_size(tensor.strides, axis, 0))
    walk = Walk.over([items, indices, starts])
    # Of several writes to one place the last stays, so one task makes them all.
    tasks, words = (1, walk.words(items.size)) if scatters else walk.split(b, 4)
    b.emit(
        "index_elements",
        tasks,
        operands=(items, indices, starts),
        walk=words,
        length=tensor.shape[axis],
        stride=tensor.strides[axis] * tensor.dtype.itemsize,
        item=tensor.dtype.itemsize,
        wide=indices.dtype == dtypes.INT64,
        scatters=scatters,
    )


@lowers(ReverseSequence)
def lower_reverse_sequences(b: FragmentBuilder, op: ReverseSequence) -> None:
    x, lengths = b.dense(b.input(0, None)), index_input(b, 1)
    axes = op.seq_dim % x.rank, op.batch_dim % x.rank
    if sorted(axes) != [0, 1]:
        raise NotNative
    steps, batch = (x.shape[axis] for axis in axes)
    row_bytes, strides = math.prod(x.shape[2:]) * x.dtype.itemsize, dense_strides(x.shape)
    tasks, sequences_per_task = b.split(batch, steps * (5 + row_bytes / 16))
    b.emit(
        "reverse_sequences",
        tasks,
        x=x,
        lengths=lengths,
        out=b.output(),
        steps=steps,
        batch=batch,
        strides=[strides[axis] * x.dtype.itemsize for axis in axes],
        row_bytes=row_bytes,
        wide=lengths.dtype == dtypes.INT64,
        sequences_per_task=sequences_per_task,
    )
