"""The arithmetic of a node, in FLOPs. A multiply-add counts as two, as is usual."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ohai.graph import Node, TensorType
from ohai.ops.convolution import Conv2dTransposeFusion, Convolution
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import Pooling
from ohai.ops.recurrent import GRU, LSTM

# Operators are counted by family, which is their module: one operation for each element.
_PER_RESULT = ("activation", "arithmetic", "comparison", "normalization", "softmax", "unary")
_PER_INPUT = ("reduction",)


def flops(node: Node, inputs: Sequence[TensorType], result: TensorType) -> int:
    """Biases and fused activations are left out, and moving data is free."""
    op, family = node.op, type(node.op).__module__.rpartition(".")[2]
    if isinstance(op, Conv2dTransposeFusion):
        return 2 * math.prod(inputs[0].shape[:3]) * inputs[1].size
    if isinstance(op, Convolution):
        return 2 * math.prod(result.shape[:3]) * inputs[1].size
    if isinstance(op, MatMulFusion):
        return 2 * result.size * op.product(inputs[0].shape, inputs[1].shape).depth
    if isinstance(op, FullConnection):
        return 2 * result.size * inputs[1].shape[1]
    if isinstance(op, LSTM | GRU):
        is_flat = isinstance(op, LSTM) and op.is_flat(len(inputs))
        weights = inputs[3:] if is_flat else inputs[1:3]
        return 2 * math.prod(inputs[0].shape[:2]) * sum(matrix.size for matrix in weights)
    if isinstance(op, Pooling):
        return result.size * math.prod(op.window(inputs[0].shape).kernel)
    if family in _PER_INPUT:
        return inputs[0].size
    return result.size if family in _PER_RESULT else 0
