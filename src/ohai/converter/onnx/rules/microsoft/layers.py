"""Convolutions and products with what the optimiser has fused into them."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.converter.algebra.arithmetic import activation, clip, matmul, tanh, where
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.activation import PLAIN, WITH_ALPHA
from ohai.converter.onnx.rules.convolution import conv
from ohai.converter.onnx.rules.matmul import gemm
from ohai.converter.onnx.rules.microsoft.activation import biased
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.errors import UnsupportedError
from ohai.ops.attributes import ActivationType


@microsoft("FusedConv", like="Conv", activation="", activation_params=list[float])
def fused_conv(
    node: SourceNode, x: Tensor, w: Tensor, bias: Tensor | None = None, addend: Tensor | None = None
) -> Tensor:
    y = biased(conv(node, x, w, bias), addend)
    return _activated(y, node["activation"], node.get("activation_params", ()))


@microsoft(
    "FusedGemm",
    like="Gemm",
    activation="",
    activation_alpha=float,
    activation_beta=float,
    activation_gamma=float,
)
def fused_gemm(node: SourceNode, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    given = (node.get(f"activation_{name}") for name in ("alpha", "beta", "gamma"))
    parameters = [number for number in given if number is not None]
    return _activated(gemm(node, a, b, c), node["activation"], parameters)


def _activated(x: Tensor, name: str, parameters: Sequence[float]) -> Tensor:
    match name, parameters:
        case "" | "Identity", []:
            return x
        case _, [] if name in PLAIN:
            return activation(x, PLAIN[name])
        case _, [alpha] if name in WITH_ALPHA:
            return activation(x, WITH_ALPHA[name], alpha=alpha)
        case "Softsign", []:
            return x / (abs(x) + 1)
        case "ThresholdedRelu", [alpha]:
            return where(x <= alpha, 0, x)
        case "Clip", [low, high]:
            return clip(x, low, high)
        case "HardSigmoid", [alpha, beta]:
            return clip(x * alpha + beta, 0, 1)
        case "Selu", [alpha, gamma]:
            return activation(x, ActivationType.ELU, alpha=alpha) * gamma
        case "ScaledTanh", [alpha, beta]:
            return tanh(x * beta) * alpha
        case "ParametricSoftplus", [alpha, beta]:
            return activation(x * beta, ActivationType.SOFTPLUS) * alpha
    raise UnsupportedError(
        f"activation={name!r} with {len(parameters)} parameters is not supported"
    )


@microsoft("FusedMatMul", alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0)
def fused_matmul(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    return matmul(_arranged(node, a, "A"), _arranged(node, b, "B")) * float(node["alpha"])


def _arranged(node: SourceNode, x: Tensor, side: str) -> Tensor:
    x = x.move(0, -2) if node[f"transBatch{side}"] else x
    return x.move(-1, -2) if node[f"trans{side}"] and x.rank > 1 else x
