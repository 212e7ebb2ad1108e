"""Joins what a training file keeps apart, so that a phone sees its constants change."""

from __future__ import annotations

from ohai.graph import Node, Value, dtypes
from ohai.ops.arithmetic import AddFusion, BiasAdd, MulFusion, ScaleFusion
from ohai.ops.fused import Layer, own_activation
from ohai.passes.rewrites.layers import ending_as, fixed_channels, with_bias
from ohai.passes.rewriting import Site


def absorb_bias(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, BiasAdd | AddFusion):
        return None
    product, bias = node.inputs
    layer = site.private_producer(product, node)
    if layer is None or not isinstance(layer.op, Layer) or own_activation(layer.op):
        return None
    if len(layer.inputs) != 2 or not site.is_float(product):
        return None
    channels = fixed_channels(site, layer)
    if channels is None or channels != _vector_length(bias):
        return None
    return ending_as(site, node, with_bias(layer, bias))


def join_scale(site: Site, node: Node) -> Node | None:
    length = _vector_length(node.inputs[1]) if isinstance(node.op, BiasAdd | AddFusion) else None
    if length is None:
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
    scaling = product.replace(op=ScaleFusion(axis=-1), inputs=[x, scale, node.inputs[1]])
    return ending_as(site, node, scaling)


def join_variable_scale(site: Site, node: Node) -> Node | None:
    """Unlike a Mul, a Scale does not broadcast x. Of variables, it was one before training."""
    scaling = join_scale(site, node)
    return scaling if scaling and all(v.is_variable for v in scaling.inputs[1:]) else None


REWRITES = (absorb_bias, join_variable_scale)


def _vector_length(value: Value) -> int | None:
    data = value.data
    is_vector = data is not None and data.dtype == dtypes.FLOAT32 and data.ndim == 1
    return len(data) if data is not None and is_vector else None
