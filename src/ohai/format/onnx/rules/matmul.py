"""Matrix products."""

from __future__ import annotations

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
)
from ohai.format.onnx.registry import FLOATS, rule
from ohai.format.onnx.rules.activation import fused
from ohai.ops.matmul import FullConnection, MatMulFusion


@rule(MatMulFusion, types=FLOATS)
def matmul(
    b: OnnxBuilder,
    op: MatMulFusion,
    results: Results,
    x: OnnxTensor,
    w: OnnxTensor,
    *bias: OnnxTensor,
) -> Source:
    is_column = w.rank == 1 and not op.transpose_b
    right = w if is_column else _matrix(b, w, op.transpose_b)
    y = b.op("MatMul", _matrix(b, x, op.transpose_a), right)
    for term in bias:
        extra = max(0, term.rank - results[0].rank)  # Leading sizes of 1 that the result lacks.
        y = b.op("Add", y, b.reshape(term, term.dims[extra:]))
    return fused(b, y, x, op.activation_type)


@rule(FullConnection, types=FLOATS)
def full_connection(
    b: OnnxBuilder,
    op: FullConnection,
    results: Results,
    x: OnnxTensor,
    w: OnnxTensor,
    *bias: OnnxTensor,
) -> Source:
    leading = (0,) * (results[0].rank - 1) if op.use_axis else (-1,)
    y = b.op("MatMul", b.reshape(x, (*leading, w.size(1))), b.transpose(w, (1, 0)))
    for term in bias:
        y = b.op("Add", y, b.reshape(term, (-1,)))
    return fused(b, y, x, op.activation_type)


def _matrix(b: OnnxBuilder, x: OnnxTensor, transposed: bool) -> Source:
    """A vector counts as one row."""
    rank = max(x.rank, 2)
    matrix = b.reshape(x, (1, -1)) if x.rank == 1 else x
    return b.transpose(matrix, (*range(rank - 2), rank - 1, rank - 2)) if transposed else matrix
