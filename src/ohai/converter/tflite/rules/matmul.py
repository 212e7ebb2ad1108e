"""Matrix products."""

from __future__ import annotations

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import matmul
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.ops.matmul import MatMulFusion


@rule("FULLY_CONNECTED")
def fully_connected(node: SourceNode, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    if node["weights_format"]:
        raise UnsupportedError("shuffled weights are not supported")
    if w.rank != 2 or not symbols.is_static(w.shape):
        raise UnsupportedError("the weights must be a matrix of fixed sizes")
    columns, depth = w.shape
    is_matrix = x.rank == 2 and node.channels(x) == depth
    rows = x if is_matrix or (node["keep_num_dims"] and x.rank > 1) else reshape(x, [-1, depth])
    inputs = [rows, w] if bias is None else [rows, w, reshape(bias, [-1])]
    y = node.builder.emit(
        MatMulFusion(transpose_b=True), *inputs, shape=(*rows.shape[:-1], columns)
    )
    y = node.activated(y)
    return reshape(y, [columns]) if node["keep_num_dims"] and x.rank == 1 else y


@rule("BATCH_MATMUL")
def batch_matmul(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    return matmul(a.move(-1, -2) if node["adj_x"] else a, b.move(-1, -2) if node["adj_y"] else b)
