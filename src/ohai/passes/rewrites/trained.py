"""Joins what a training file keeps apart, so that a phone sees its constants change."""

from __future__ import annotations

from ohai.graph import Node, Value, dtypes
from ohai.ops.arithmetic import AddFusion, BiasAdd, MulFusion, ScaleFusion
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.fused import own_activation
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.passes.rewriting import Site

_LAYERS = Conv2DFusion | Conv2dTransposeFusion | MatMulFusion | FullConnection


def absorb_variable_bias(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, BiasAdd) or (length := _vector_length(node.inputs[1])) is None:
        return None
    layer, result = site.private_producer(node.inputs[0], node), site.operand(node.inputs[0])
    if layer is None or not isinstance(layer.op, _LAYERS) or own_activation(layer.op):
        return None
    weights = layer.inputs[1].data
    # Stored weights fix the width, whatever the input's shape.
    if len(layer.inputs) != 2 or weights is None or weights.ndim < 2:
        return None
    if result is None or result.shape[-1:] != (length,):
        return None
    return layer.replace(inputs=[*layer.inputs, node.inputs[1]], outputs=node.outputs)


def join_variable_scale(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, AddFusion) or (length := _vector_length(node.inputs[1])) is None:
        return None
    product = site.private_producer(node.inputs[0], node)
    if product is None or not isinstance(product.op, MulFusion) or own_activation(product.op):
        return None
    x, scale = product.inputs
    operand = site.operand(x)
    if operand is None or not operand.rank or _vector_length(scale) != length:
        return None
    if length not in (1, operand.shape[-1]):
        return None
    op = ScaleFusion(axis=-1, activation_type=node.op.activation_type)
    return node.replace(op=op, inputs=[x, scale, node.inputs[1]])


REWRITES = (absorb_variable_bias, join_variable_scale)


def _vector_length(value: Value) -> int | None:
    data = value.data if value.is_variable else None
    is_vector = data is not None and data.dtype == dtypes.FLOAT32 and data.ndim == 1
    return len(data) if data is not None and is_vector else None
