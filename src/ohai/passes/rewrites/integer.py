"""Finds the float operators between conversions that can be computed on the integers instead.

What is passed over still runs natively, in floating point.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from ohai.graph import Array, Graph, Node, Operator, Quantization, Value, dtypes
from ohai.ops import unary
from ohai.ops.activation import Activation, Elu, LeakyRelu
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.fused import own_activation
from ohai.ops.integer import DynamicProduct, Quantized, is_common_depthwise
from ohai.ops.joining import Concat
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import MaxPoolFusion
from ohai.ops.quantization import Dequantize, DynamicDequantize, DynamicQuant, Quantize
from ohai.passes.rewriting import Rewrite, Site, float_constant

_CURVES = (Activation, Elu, LeakyRelu, unary.Abs, unary.Neg, unary.Square)
# A sum of this many products of 9-bit numbers fits 32 bits.
_MOST_DEPTH = 1 << 15
# Kernels round a result to int32 before they clamp it.
_MOST_STEPS = 1 << 30
_SPAN = 255
# A sum folds its zero points into one float, which is precise only for far fewer steps.
_CANCELLATION = 1 << 14
# From these sizes up, Winograd's convolution in floats is quicker than the direct one in int8,
# unless the CPU multiplies bytes.
_WINOGRAD_PIXELS = 100
_WINOGRAD_CHANNELS = 32


class Cpu(Protocol):
    """What decides whether a layer is better run in int8 or in floats."""

    @property
    def lanes(self) -> int: ...

    @property
    def multiplies_bytes(self) -> bool: ...


def has_quantized_activations(graph: Graph) -> bool:
    return any(isinstance(node.op, Quantize | DynamicQuant) for node in graph.nodes)


def rewrites(cpu: Cpu) -> list[Rewrite]:
    return [functools.partial(stay_in_integers, cpu=cpu), multiply_dynamic_integers]


def stay_in_integers(site: Site, node: Node, cpu: Cpu) -> Node | None:
    encoder = node.op
    if not isinstance(encoder, Quantize) or encoder.dtype != dtypes.INT8:
        return None
    inner = site.private_producer(node.inputs[0], node)
    if (
        inner is None
        or site.operand(node.outputs[0]) is None
        or not _is_plain(encoder.quantization)
    ):
        return None
    core = inner.op
    is_layer = isinstance(core, Conv2DFusion | MatMulFusion | FullConnection)
    found = [_int8_behind(site, value) for value in inner.inputs[: 2 if is_layer else None]]
    encoded = [pair for pair in found if pair is not None]
    if not found or len(encoded) < len(found):
        return None
    decoders, inputs = zip(*encoded, strict=True)
    grids = [decoder.quantization for decoder in decoders]
    if not all(map(_is_plain, grids[:1] if is_layer else grids)):
        return None
    if is_layer:
        bias = _layer_bias(site, inner, inputs[1], grids[1])
        if bias is None or not _only_clamps(core) or not _suits_int8(site, inner, cpu):
            return None
        if not _layer_fits(grids, inputs[1:] + bias, encoder.quantization):
            return None
        inputs += bias
    elif not _has_int8_form(core, grids, encoder.quantization):
        return None
    op = Quantized(core=core, decoders=decoders, encoder=encoder)
    return Node(op, inputs, node.outputs, inner.name)


def multiply_dynamic_integers(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, MatMulFusion) or site.operand(node.outputs[0]) is None:
        return None
    made, weights = (
        site.made_by(node.inputs[0], DynamicDequantize),
        _int8_behind(site, node.inputs[1]),
    )
    source = site.graph.producer(made[1][0]) if made else None
    if made is None or weights is None or source is None or source.outputs != made[1]:
        return None
    rank = site.rank(node.inputs[0]) or 0
    if not isinstance(source.op, DynamicQuant) or len(source.op.range_axes(rank)) < rank:
        return None
    decoder, matrix = weights
    bias = _layer_bias(site, node, matrix, decoder.quantization)
    if bias is None or not _only_clamps(node.op):
        return None
    op = DynamicProduct(core=node.op, decoder=decoder)
    return node.replace(op=op, inputs=[*made[1], matrix, *bias])


def _int8_behind(site: Site, value: Value) -> tuple[Dequantize, Value] | None:
    made = site.made_by(value, Dequantize)
    source = site.operand(made[1][0]) if made else None
    return (made[0], made[1][0]) if made and source and source.dtype == dtypes.INT8 else None


def _is_uniform(grid: Quantization) -> bool:
    """Whether it has ordinary scales, and one zero point that int8 can hold."""
    zero_point, scale = grid.zero_point, grid.scale
    has_one_zero = (zero_point == zero_point[0]).all() and -128 <= zero_point[0] <= 127
    return bool(has_one_zero and grid.offset is None and ((scale > 0) & (scale < np.inf)).all())


def _is_plain(grid: Quantization) -> bool:
    return not grid.per_channel and _is_uniform(grid)


def _only_clamps(op: Operator) -> bool:
    kind = own_activation(op)
    return not kind or Activation(activation_type=kind).bounds is not None


def _has_int8_form(core: Operator, grids: Sequence[Quantization], result: Quantization) -> bool:
    if isinstance(core, MaxPoolFusion):
        same = grids[0].scale == result.scale and grids[0].zero_point == result.zero_point
        return bool(same) and not own_activation(core)
    if isinstance(core, AddFusion | SubFusion | MulFusion):
        left, right = (_SPAN * grid.scale.item() for grid in grids)
        largest = left * right if isinstance(core, MulFusion) else (left + right) * _CANCELLATION
        return _only_clamps(core) and largest < _MOST_STEPS * float(result.scale[0])
    return isinstance(core, (Concat, *_CURVES))


def _layer_bias(
    site: Site, layer: Node, weights: Value, grid: Quantization
) -> tuple[Value, ...] | None:
    """The float bias if there is one, or None if the kernels cannot take these parameters."""
    op, data = layer.op, weights.constant
    if data is None or data.ndim != (4 if isinstance(op, Conv2DFusion) else 2) or not data.size:
        return None
    axis = int(isinstance(op, MatMulFusion) and not op.transpose_b)
    columns = data.shape[axis]
    if not _is_uniform(grid) or (grid.per_channel and grid.axis % data.ndim != axis):
        return None
    if data.size > columns * _MOST_DEPTH:
        return None
    if len(layer.inputs) == 2:
        return ()
    bias = _real_constant(site, layer.inputs[2])
    return None if bias is None or bias.shape != (columns,) else (Graph.constant(bias),)


def _layer_fits(
    grids: Sequence[Quantization], constants: Sequence[Value], result: Quantization
) -> bool:
    """Whether no result can lie too many steps out."""
    weights, *bias = (value.data for value in constants if value.data is not None)
    depth = max(weights.shape[0] if weights.ndim == 2 else 1, weights[0].size)
    largest = depth * math.prod(_SPAN * float(grid.scale.max()) for grid in grids)
    largest += sum(float(np.abs(values).max()) for values in bias)
    return largest < _MOST_STEPS * float(result.scale[0])


def _real_constant(site: Site, value: Value) -> Array | None:
    made = site.made_by(value, Dequantize)
    if made is None:
        return float_constant(value)
    data = made[1][0].constant
    return None if data is None else made[0].reference(data)


def _suits_int8(site: Site, layer: Node, cpu: Cpu) -> bool:
    op = layer.op
    if not isinstance(op, Conv2DFusion):
        return True
    x, w = (site.operand(value) for value in layer.inputs[:2])
    assert x is not None and w is not None
    window, groups = op.window(x.shape, w.shape), op.groups(x.shape, w.shape)
    outputs, inputs = w.shape[0], w.shape[3]
    if inputs == 1 and groups > 1:
        return is_common_depthwise(w.shape, window, groups, cpu.lanes)
    form = groups, window.kernel, window.stride, window.dilation
    if cpu.multiplies_bytes or form != (1, (3, 3), (1, 1), (1, 1)):
        return True
    is_small = not site.sizes_vary and x.shape[0] * math.prod(window.output) < _WINOGRAD_PIXELS
    return is_small or min(inputs, outputs) < _WINOGRAD_CHANNELS
