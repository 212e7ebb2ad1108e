"""Normalisations across the last axis."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import maximum, sqrt, total
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.ops.normalization import LRN

_LEAST_NORM = 1e-6


@rule("L2_NORMALIZATION")
def l2_normalization(node: SourceNode, x: Tensor) -> Tensor:
    """The primitive's least norm is a thousand times as large."""
    return node.activated(x / maximum(sqrt(total(x * x, [-1], keep=True)), _LEAST_NORM))


@rule("LOCAL_RESPONSE_NORMALIZATION")
def local_response(node: SourceNode, x: Tensor) -> Tensor:
    numbers = {name: float(node[name]) for name in ("bias", "alpha", "beta")}
    op = LRN(depth_radius=node["radius"], norm_region="ACROSS_CHANNELS").replace(**numbers)
    return node.builder.emit(op, x)
