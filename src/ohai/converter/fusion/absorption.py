"""Moves padding, scales, biases and ReLUs into the layers beside them."""

from __future__ import annotations

import numpy as np

from ohai.converter.fusion.patterns import unsqueeze_of_squeeze
from ohai.graph import Array, Graph, Node, Value, dtypes
from ohai.ops.attributes import ActivationType, PaddingMode, PadMode

_WEIGHTED = ("Conv2DFusion", "Conv2dTransposeFusion", "MatMulFusion", "LayerNormFusion")
# Devices ignore the activation of SubFusion and DivFusion.
_TAKE_ACTIVATION = (*_WEIGHTED[:3], "AddFusion", "MulFusion", "ScaleFusion")


def _layer_before(graph: Graph, node: Node, primitives: tuple[str, ...]) -> Node | None:
    """The float node, with no activation yet, whose result only `node` reads.

    The Squeeze that ends a one-dimensional convolution may lie between.
    """
    reader = _squeeze_before(graph, node) or node
    x = reader.inputs[0]
    layer = graph.producer(x)
    if layer is None or layer.op.primitive not in primitives or graph.sole_user(x) is not reader:
        return None
    is_float = x.type is not None and x.type.dtype == dtypes.FLOAT32
    return layer if is_float and not layer.op.attributes.get("activation_type") else None


def _squeeze_before(graph: Graph, node: Node) -> Node | None:
    x = node.inputs[0]
    squeeze = graph.producer(x)
    if squeeze is None or squeeze.op.primitive != "Squeeze" or graph.sole_user(x) is not node:
        return None
    keeps_channels = squeeze.op.attributes["axis"] == (1,) and x.type and x.type.rank == 3
    return squeeze if keeps_channels else None


def _in_place_of(graph: Graph, node: Node, layer: Node) -> Node:
    """`layer` now does the work of `node` too, so it gives that node's result."""
    squeeze = _squeeze_before(graph, node)
    if squeeze is None:
        return layer.replace(outputs=node.outputs)
    graph.insert(layer)
    return squeeze.replace(outputs=node.outputs)


def relu(graph: Graph, node: Node) -> Node | None:
    kind = node.op.attributes.get("activation_type")
    if node.op.primitive != "Activation" or kind not in (ActivationType.RELU, ActivationType.RELU6):
        return None
    layer = _layer_before(graph, node, _TAKE_ACTIVATION)
    if layer is None:
        return None
    return _in_place_of(graph, node, layer.replace(op=layer.op.replace(activation_type=kind)))


def _as_affine(node: Node) -> tuple[Array | None, Array | None] | None:
    """The factor and the offset, if `node` applies constant ones along the last axis."""
    primitive = node.op.primitive
    if primitive not in ("AddFusion", "SubFusion", "MulFusion", "ScaleFusion"):
        return None
    x, result = node.inputs[0].type, node.outputs[0].type
    arrays = [value.data for value in node.inputs[1:] if value.data is not None]
    if x is None or x != result or len(arrays) != len(node.inputs) - 1:
        return None
    if not all(a.size == max(a.shape[-1:], default=1) and np.isfinite(a).all() for a in arrays):
        return None
    first = arrays[0].ravel()
    if primitive == "ScaleFusion":
        return (first, arrays[1]) if node.op.attributes["axis"] == x.rank - 1 else None
    return {"MulFusion": (first, None), "AddFusion": (None, first)}.get(primitive) or (None, -first)


def _channel_axis(layer: Node, weights: Array) -> int | None:
    """The axis of the weights that becomes the result's last, if they are of the usual rank."""
    primitive, attributes = layer.op.primitive, layer.op.attributes
    if primitive == "MatMulFusion":
        return int(not attributes["transpose_b"]) if weights.ndim == 2 else None
    if primitive == "LayerNormFusion":
        return 0 if weights.ndim == 1 else None
    return 3 if primitive == "Conv2dTransposeFusion" and attributes["group"] == 1 else 0


def affine(graph: Graph, node: Node) -> Node | None:
    """A bias, a scale or a batch norm."""
    terms = _as_affine(node)
    layer = _layer_before(graph, node, _WEIGHTED) if terms else None
    if terms is None or layer is None or any(v.data is None for v in layer.inputs[1:]):
        return None
    (factor, offset), (x, weights, *biases) = terms, layer.inputs
    if weights.data is None or (axis := _channel_axis(layer, weights.data)) is None:
        return None
    old = biases[0].data if biases else None
    bias = np.zeros(weights.data.shape[axis], np.float32) if old is None else old
    if factor is not None:
        if graph.sole_user(weights) is not layer:  # Scaling shared weights would store them twice.
            return None
        along_axis = factor.reshape((-1,) + (1,) * (weights.data.ndim - 1 - axis))
        weights, bias = weights.replace(data=weights.data * along_axis), bias * factor
    if offset is not None:
        bias = bias + offset
    if old is not None or offset is not None:
        was_blank = offset is not None and not (old is not None and old.any())
        biases = [Value((node.inputs[-1] if was_blank else biases[0]).name, data=bias)]
    return _in_place_of(graph, node, layer.replace(inputs=[x, weights, *biases]))


def padding(graph: Graph, node: Node) -> Node | None:
    """Zeros around the plane, before a convolution."""
    if node.op.primitive != "Conv2DFusion" or node.op.attributes["pad_mode"] != PadMode.PAD:
        return None
    pad = graph.producer(node.inputs[0])
    if pad is None or pad.op.primitive != "PadFusion" or len(pad.inputs) != 2:
        return None
    widths = pad.inputs[1].data
    is_constant = pad.op.attributes["padding_mode"] == PaddingMode.CONSTANT
    if widths is None or not is_constant or widths[[0, 1, 6, 7]].any():
        return None
    pad_list = tuple((widths[2:6] + node.op.attributes["pad_list"]).tolist())
    op = node.op.replace(pad_list=pad_list)
    return node.replace(op=op, inputs=[pad.inputs[0], *node.inputs[1:]])


REWRITES = (padding, affine, relu, unsqueeze_of_squeeze)
