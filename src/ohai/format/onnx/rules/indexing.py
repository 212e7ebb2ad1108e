"""Operators that read or write elements by position or by condition."""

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
from ohai.graph import Array, Operator, Shape, dtypes
from ohai.ops import indexing, scatter, selection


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
        return b.op("GatherND", x, _coordinates(x.shape, indices))
    return b.op("GatherND", x, b.cast(indices, dtypes.INT64))


@rule(scatter.ScatterNdUpdate)
@rule(scatter.TensorScatterAdd, types=NUMBERS)
def scatter_into(
    b: OnnxBuilder,
    op: Operator,
    results: Results,
    x: OnnxTensor,
    indices: OnnxTensor,
    updates: OnnxTensor,
) -> Source:
    coordinates = _distinct_coordinates(x.shape, indices)
    if isinstance(op, scatter.TensorScatterAdd):
        return b.op(
            "ScatterND", x, coordinates, b.op("Add", b.op("GatherND", x, coordinates), updates)
        )
    return b.op("ScatterND", x, coordinates, updates)


@rule(scatter.ScatterNd)
def scatter_nd(
    b: OnnxBuilder,
    op: Operator,
    results: Results,
    indices: OnnxTensor,
    updates: OnnxTensor,
    shape: OnnxTensor,
) -> Source:
    zeros = b.op("Expand", updates.scalar(0), int64s(results[0].shape))
    return b.op("ScatterND", zeros, _distinct_coordinates(results[0].shape, indices), updates)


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


def _coordinates(shape: Shape, indices: OnnxTensor) -> Array:
    """Checked, and counted from the front."""
    columns = indexing.slices_index(shape, indices.values)
    return np.stack(columns, -1).astype(np.int64) % int64s(shape[: len(columns)])


def _distinct_coordinates(shape: Shape, indices: OnnxTensor) -> Array:
    coordinates = _coordinates(shape, indices)
    rows = coordinates.reshape(-1, coordinates.shape[-1])
    if len(np.unique(rows, axis=0)) < len(rows):
        raise Untranslatable("ONNX leaves the result of repeated indices open")
    return coordinates
