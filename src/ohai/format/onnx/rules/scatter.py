"""Operators that write elements by position."""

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
from ohai.format.onnx.registry import NUMBERS, rule
from ohai.format.onnx.rules.indexing import as_coordinates
from ohai.graph import Array, Operator, Shape
from ohai.ops import scatter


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


def _distinct_coordinates(shape: Shape, indices: OnnxTensor) -> Array:
    coordinates = as_coordinates(shape, indices)
    rows = coordinates.reshape(-1, coordinates.shape[-1])
    if len(np.unique(rows, axis=0)) < len(rows):
        raise Untranslatable("ONNX leaves the result of repeated indices open")
    return coordinates
