"""The arithmetic of a node, in FLOPs. A multiply-add counts as two, as is usual."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ohai.graph import Operand, Operator, TensorType
from ohai.ops.convolution import Conv2dTransposeFusion, Convolution
from ohai.ops.fused import Chain, Fused, ScaledAttention, only_result
from ohai.ops.integer import Quantized
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import Pooling
from ohai.ops.recurrent import GRU, LSTM

# Operators are counted by family, which is their module: one operation for each element.
_PER_RESULT = ("activation", "arithmetic", "comparison", "normalization", "softmax", "unary")
_PER_INPUT = ("reduction",)


def main_operator(op: Operator) -> Operator:
    """The operator that does most of the work of one that a rewrite made."""
    if isinstance(op, Chain):
        return main_operator(op.links[0][0])
    return main_operator(core) if (core := getattr(op, "core", None)) else op


def flops(op: Operator, inputs: Sequence[TensorType], result: TensorType) -> int:
    """Biases and fused activations are left out, and moving data is free."""
    family = type(op).__module__.rpartition(".")[2]
    if isinstance(op, Fused | Quantized | Chain | ScaledAttention):
        return _fused_flops(op, [Operand(x.dtype, x.shape) for x in inputs], result)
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


def _fused_flops(
    op: Fused | Quantized | Chain | ScaledAttention, inputs: list[Operand], result: TensorType
) -> int:
    if isinstance(op, ScaledAttention):
        scores = op.scores(*inputs[:2])
        return flops(op.score, inputs[:2], scores) + flops(op.mix, [scores, inputs[2]], result)
    if isinstance(op, Chain):
        x, total = inputs[0], 0
        for link, own in op.layers(inputs):
            operands, x = [x, *own], only_result(link.infer(x, *own))
            total += flops(link, operands, x)
        return total
    if isinstance(op, Fused) and op.decode is not None:
        inputs[1] = only_result(op.decode.infer(inputs[1]))
    return flops(op.core, inputs, result)
