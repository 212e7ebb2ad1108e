"""The GELU family."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import activation, matmul, sigmoid
from ohai.converter.algebra.movement import cut, size
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.ops.attributes import ActivationType


def biased(x: Tensor, bias: Tensor | None) -> Tensor:
    return x if bias is None else x + bias


@microsoft("Gelu")
def gelu(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, ActivationType.GELU)


@microsoft("BiasGelu")
def bias_gelu(node: SourceNode, x: Tensor, bias: Tensor) -> Tensor:
    return gelu(node, x + bias)


@microsoft("FastGelu")
def fast_gelu(node: SourceNode, x: Tensor, bias: Tensor | None = None) -> Tensor:
    return activation(biased(x, bias), ActivationType.GELU, approximate=True)


@microsoft("GemmFastGelu")
def product_gelu(node: SourceNode, x: Tensor, w: Tensor, bias: Tensor | None = None) -> Tensor:
    return fast_gelu(node, matmul(x, w), bias)


@microsoft("QuickGelu", alpha=1.702)
def quick_gelu(node: SourceNode, x: Tensor) -> Tensor:
    return x * sigmoid(x * node["alpha"])


@microsoft("BiasSplitGelu")
def gated_gelu(node: SourceNode, x: Tensor, bias: Tensor) -> Tensor:
    both, half = x + bias, size(bias, 0) / 2
    return cut(both, -1, 0, half) * gelu(node, cut(both, -1, half))
