"""Activation functions."""

from __future__ import annotations

import math

from ohai.converter.algebra.arithmetic import activation, clip, maximum, minimum, prelu, tanh
from ohai.converter.algebra.movement import along
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.activation import Clip
from ohai.ops.attributes import ActivationType

PLAIN = {
    "Relu": ActivationType.RELU,
    "Sigmoid": ActivationType.SIGMOID,
    "Tanh": ActivationType.TANH,
    "Softplus": ActivationType.SOFTPLUS,
    "HardSwish": ActivationType.HSWISH,
}
WITH_ALPHA = {"LeakyRelu": ActivationType.LEAKY_RELU, "Elu": ActivationType.ELU}


@rule(*PLAIN)
def plain(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, PLAIN[node.op_type]) if x.is_float else maximum(x, 0)


@rule(*WITH_ALPHA)
def with_alpha(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, WITH_ALPHA[node.op_type], alpha=node["alpha"])


@rule("Selu")
def selu(node: SourceNode, x: Tensor) -> Tensor:
    return activation(x, ActivationType.ELU, alpha=node["alpha"]) * float(node["gamma"])


@rule("Gelu")
def gelu(node: SourceNode, x: Tensor) -> Tensor:
    approximate = node.choice("approximate", "none", "tanh") == "tanh"
    return activation(x, ActivationType.GELU, approximate=approximate)


@rule("Mish")
def mish(node: SourceNode, x: Tensor) -> Tensor:
    return x * tanh(activation(x, ActivationType.SOFTPLUS))


@rule("HardSigmoid")
def hard_sigmoid(node: SourceNode, x: Tensor) -> Tensor:
    """The primitive has a fixed slope of 1/6, where ONNX's default is 0.2."""
    alpha, beta = node["alpha"], node["beta"]
    if math.isclose(alpha, 1 / 6, rel_tol=1e-7) and beta == 0.5:
        return activation(x, ActivationType.HSIGMOID)
    return clip(x * alpha + beta, 0, 1)


@rule("Clip")
def bounded(
    node: SourceNode, x: Tensor, low: Tensor | None = None, high: Tensor | None = None
) -> Tensor:
    least = node.get("min", -math.inf) if low is None else low
    most = node.get("max", math.inf) if high is None else high
    if node.builder.keeps_clips and x.dtype == dtypes.FLOAT32:
        lower, upper = x.like(least).number, x.like(most).number
        if lower is not None and upper is not None and lower < upper:
            # Some releases read the attributes, and others the inputs.
            return x.apply(Clip(min=lower, max=upper), x.like(lower), x.like(upper))
    if node.version < 11 or (low is not None and high is not None):
        return clip(x, least, most)
    if low is not None:
        return clip(x, 0, math.inf) if x.is_float and low.number == 0 else maximum(x, low)
    return x if high is None else minimum(x, high)


@rule("PRelu")
def parametric_relu(node: SourceNode, x: Tensor, slope: Tensor) -> Tensor:
    if node.version < 7 and slope.rank == 1 and x.rank > 1:
        slope = along(slope, 1, x.rank)
    return prelu(x, slope)
