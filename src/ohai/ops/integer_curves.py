"""The int8 activations that a phone computes in fixed point, as tables of its very bytes.

For the others it rounds the real result, as ohai does anyway.
"""

from __future__ import annotations

import numpy as np

from ohai.graph import Array, Operator, Quantization, dtypes
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType
from ohai.ops.fixed_point import FixedPoint, halved, multiply_high
from ohai.ops.integer import EVERY_BYTE
from ohai.ops.quantization import quantize

_WORD = np.iinfo(np.int16)
_WORD_BITS = 15
# Shifted by this, an int8 less its zero point fills a word.
_WIDENING = 7
# A phone's shifts are defined only so far. Grids that are further apart are of no use anyway.
_LARGEST_EXPONENT = 15


def fixed_point_curve(op: Operator, source: Quantization, target: Quantization) -> Array | None:
    """The result for each byte, read as unsigned."""
    kind = op.activation_type if isinstance(op, Activation) else None
    x = EVERY_BYTE.view(np.int8).astype(np.int64) - source.zero_point
    low, high = -np.inf, np.inf
    if kind == ActivationType.HSWISH:
        steps = _hard_swish(x, source.scale, target.scale)
    elif kind in (ActivationType.RELU, ActivationType.RELU6):
        steps = _scaled(x, source.scale.astype(np.float64) / target.scale)
        low, high = 0, 6 if kind == ActivationType.RELU6 else np.inf
    else:
        return None
    bounds = quantize(np.array([low, high]), target, dtypes.INT8)
    return None if steps is None else np.clip(steps + target.zero_point, *bounds).astype(np.int8)


def _scaled(x: Array, factor: Array) -> Array | None:
    """Unlike a layer, it shifts left after it has rounded."""
    multiplier, exponent = FixedPoint.of(factor)
    if exponent > _LARGEST_EXPONENT:
        return None
    return halved(multiply_high(x, multiplier) << exponent.clip(0), (-exponent).clip(0))


def _hard_swish(x: Array, scale: Array, step: Array) -> Array | None:
    """All in words. The gate runs from -1 to 1 as the input goes from -3 to 3."""
    x, fine = x << _WIDENING, scale / (1 << _WIDENING)
    multiplier, exponent = _in_words(fine / step)
    gate_multiplier, gate_exponent = _in_words(fine / np.float32(3 / (1 << _WORD_BITS)))
    if exponent > 0 or gate_exponent > _LARGEST_EXPONENT:
        return None
    gate = (x << (gate_exponent - 1).clip(0)).clip(_WORD.min, _WORD.max)
    gate = multiply_high(gate, gate_multiplier, _WORD_BITS) << gate_exponent.clip(0, 1)
    gate = halved(gate.clip(_WORD.min, _WORD.max), (-gate_exponent).clip(0))
    share = (gate - _WORD.min) >> 1
    gated = multiply_high(share, multiply_high(x, multiplier, _WORD_BITS), _WORD_BITS)
    return halved(gated, -exponent)


def _in_words(factor: Array) -> FixedPoint:
    multiplier, exponent = FixedPoint.of(factor)
    return FixedPoint(halved(multiplier, np.array(16)).clip(max=_WORD.max), exponent)
