"""Softmax and its logarithm."""

from __future__ import annotations

from ohai.converter.algebra.reshaping import merge, reshape_like
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.ops.softmax import LogSoftmax, Softmax


@rule("Softmax", "LogSoftmax")
def softmax(node: SourceNode, x: Tensor) -> Tensor:
    axis = x.axis(node["axis"])
    # Before opset 13, all the axes from `axis` on count as one.
    if node.version < 13 and not set(x.shape[axis + 1 :]) <= {1}:
        return reshape_like(_along_axis(node, merge(x, axis, x.rank - axis), 1), x)
    return _along_axis(node, x, axis)


def _along_axis(node: SourceNode, x: Tensor, axis: int) -> Tensor:
    return x.apply(operator_of(node, x.place(axis)))


def operator_of(node: SourceNode, axis: int) -> Softmax | LogSoftmax:
    return Softmax(axis=(axis,)) if node.op_type == "Softmax" else LogSoftmax(axis=axis)
