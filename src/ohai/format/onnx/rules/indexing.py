"""Operators that read elements by position."""

from __future__ import annotations

import numpy as np

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source, int64s
from ohai.format.onnx.registry import rule
from ohai.graph import Array, Operator, Shape, dtypes
from ohai.ops import indexing


@rule(indexing.Gather)
def gather(
    b: OnnxBuilder,
    op: Operator,
    results: Results,
    x: OnnxTensor,
    indices: OnnxTensor,
    *given: OnnxTensor,
) -> Source:
    axis = given[0].values.item() % x.rank if given else 0
    if indices.data is not None and x.dims[axis] >= 0:
        indexing.checked_indices(indices.data, x.size(axis))
        return b.op("Gather", x, b.cast(indices, dtypes.INT64), axis=axis)
    wide = b.name(b.cast(indices, dtypes.INT64))
    length = b.name(b.size_of(x, axis))
    outside = b.op(
        "Or", b.op("Less", wide, b.op("Neg", length)), b.op("GreaterOrEqual", wide, length)
    )
    b.bad_indices.append(b.op("ReduceMax", b.cast(outside, dtypes.INT32), keepdims=0))
    return b.op("Gather", x, wide, axis=axis)


@rule(indexing.GatherD)
def gather_elements(
    b: OnnxBuilder,
    op: Operator,
    results: Results,
    x: OnnxTensor,
    axis: OnnxTensor,
    indices: OnnxTensor,
) -> Source:
    along = axis.values.item() % x.rank
    positions = b.cast(indices, dtypes.INT64)
    if indices.data is not None:
        positions = indexing.checked_indices(indices.data, x.size(along)) % x.size(along)
    return b.op("GatherElements", x, positions, axis=along)


@rule(indexing.GatherNd)
def gather_nd(
    b: OnnxBuilder, op: Operator, results: Results, x: OnnxTensor, indices: OnnxTensor
) -> Source:
    if indices.data is not None:
        return b.op("GatherND", x, as_coordinates(x.shape, indices))
    return b.op("GatherND", x, b.cast(indices, dtypes.INT64))


def as_coordinates(shape: Shape, indices: OnnxTensor) -> Array:
    """Checked, and counted from the front."""
    columns = indexing.slices_index(shape, indices.values)
    return np.stack(columns, -1).astype(np.int64) % int64s(shape[: len(columns)])
