"""Conversions to and from a grid."""

from __future__ import annotations

import math

from ohai.converter.algebra.arithmetic import clip, floor
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule


@rule("DEQUANTIZE", "QUANTIZE")
def conversion(node: SourceNode, x: Tensor) -> Tensor:
    """The tensors' own types and grids say it all."""
    return x


@rule("FAKE_QUANT")
def fake_quant(node: SourceNode, x: Tensor) -> Tensor:
    """The range is nudged so that 0 lies on the grid. A phone has no kernel for the primitive."""
    if not 2 <= node["num_bits"] <= 16:
        raise ValueError(f"it has {node['num_bits']} bits")
    steps = 2 ** node["num_bits"] - 1 - node["narrow_range"]
    scale: float = (node["max"] - node["min"]) / steps
    low: float = -scale * min(max(math.floor(0.5 - node["min"] / scale), 0), steps)
    return floor((clip(x, low, low + scale * steps) - low) / scale + 0.5) * scale + low
