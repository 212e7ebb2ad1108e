"""Activation functions."""

from __future__ import annotations

import math

from ohai.converter.algebra.arithmetic import activation, clip, prelu
from ohai.converter.algebra.movement import unsqueeze
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.ops.attributes import ActivationType
from ohai.ops.layout import TO_NHWC

_PLAIN = {
    "HARD_SWISH": ActivationType.HSWISH,
    "LOGISTIC": ActivationType.SIGMOID,
    "TANH": ActivationType.TANH,
}
_CLAMPS = {"RELU": (0, math.inf), "RELU6": (0, 6), "RELU_0_TO_1": (0, 1), "RELU_N1_TO_1": (-1, 1)}


@rule(*_PLAIN)
def plain(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, _PLAIN[node.kind])


@rule(*_CLAMPS)
def clamp(node: SourceNode, x: Tensor) -> Tensor:
    return clip(x, *_CLAMPS[node.kind])


@rule("ELU")
def elu(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, ActivationType.ELU, alpha=1.0)


@rule("GELU")
def gelu(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, ActivationType.GELU, approximate=bool(node["approximate"]))


@rule("LEAKY_RELU")
def leaky_relu(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, ActivationType.LEAKY_RELU, alpha=float(node["alpha"]))


@rule("PRELU")
def parametric_relu(node: SourceNode, x: Tensor, slope: Tensor) -> Tensor:
    if x.rank != 4 or slope.rank > 4:
        return prelu(x, slope)
    slope = unsqueeze(slope, range(4 - slope.rank))
    return prelu(x.viewed(TO_NHWC), slope.viewed(TO_NHWC)).transpose(TO_NHWC)
