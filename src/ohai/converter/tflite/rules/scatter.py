"""Scatters."""

from __future__ import annotations

from ohai.converter.algebra.movement import expand, full, size
from ohai.converter.algebra.reshaping import reshape, scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.ops.scatter import ScatterNdUpdate, TensorScatterAdd


@rule("SCATTER_ND")
def scatter_nd(node: SourceNode, indices: Tensor, updates: Tensor, target: Tensor) -> Tensor:
    """Updates of one place add up, which they do not in the primitive of this name."""
    zeros = full(node.builder, target, 0, updates.dtype)
    return node.builder.emit(TensorScatterAdd(), zeros, indices, updates)


@rule("SPARSE_TO_DENSE")
def sparse_to_dense(
    node: SourceNode, indices: Tensor, target: Tensor, values: Tensor, default: Tensor
) -> Tensor:
    rows = indices if indices.rank == 2 else reshape(indices, [-1, 1])
    updates = expand(values, [size(rows, 0)])
    return node.builder.emit(ScatterNdUpdate(), expand(scalar(default), target), rows, updates)
