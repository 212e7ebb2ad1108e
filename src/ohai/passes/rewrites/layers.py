"""Folds what stands around a convolution or a dense layer into it."""

from __future__ import annotations

import numpy as np

from ohai.graph import Array, Graph, Node, Operand, Operator, Value
from ohai.ops import windows
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, BiasAdd, DivFusion, MulFusion, ScaleFusion, SubFusion
from ohai.ops.attributes import ActivationType, PaddingMode, PadMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.expanding import PadFusion
from ohai.ops.fused import Fused, MultiplyAdd, as_fused, own_activation
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.normalization import BatchNorm, FusedBatchNorm
from ohai.passes.rewriting import Site, float_constant

_LAYERS = Conv2DFusion | Conv2dTransposeFusion | MatMulFusion | FullConnection
_ARITHMETIC = AddFusion | SubFusion | MulFusion | DivFusion | ScaleFusion
# No kernel computes these, and a layer should not fall back to numpy for their sake.
_RARE = {
    ActivationType.SOFTSIGN,
    ActivationType.SELU,
    ActivationType.THRESHOLDRELU,
    ActivationType.SIGN,
    ActivationType.FAST_GELU,
}
# Beyond this, padding is better left to a node of its own.
_MOST_PADDING = 64


def absorb_padding(site: Site, node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, Conv2DFusion) or op.pad_mode == PadMode.SAME:
        return None
    made = site.made_by(node.inputs[0], PadFusion) if site.operand(node.outputs[0]) else None
    if made is None or made[0].padding_mode != PaddingMode.CONSTANT:
        return None
    pad, (x, *others) = made
    given = [Operand.of(data) for value in others if (data := value.constant) is not None]
    source = site.operand(x)
    if source is None or len(given) < len(others):
        return None
    batch, rows, columns, channels = pad.widths(source, *given[:1])
    filler = given[1].values().item() if len(given) > 1 else pad.constant_value
    if filler != 0 or any(batch + channels) or max(rows + columns) > _MOST_PADDING:
        return None
    own = sum(windows.paddings(op.pad_list), ())
    pads = tuple(a + b for a, b in zip(own, rows + columns, strict=True))
    return node.replace(op=op.replace(pad_list=pads), inputs=[x, *node.inputs[1:]])


def fold_scale_and_shift(site: Site, node: Node) -> Node | None:
    """A bias goes into any layer; a batch norm or scale into a convolution's weights."""
    if any(map(site.graph.is_used, node.outputs[1:])) or not site.is_float(node.outputs[0]):
        return None
    computed = [value for value in node.inputs if value.constant is None]
    layer = site.private_producer(computed[0], node) if len(computed) == 1 else None
    core = _open_core(layer)
    result = site.operand(computed[0]) if layer else None
    if layer is None or not isinstance(core, _LAYERS) or result is None or not result.rank:
        return None
    if isinstance(layer.op, Fused) and layer.op.has_residual:
        return None
    channels, affine = _fixed_channels(core, layer.inputs[1]), _affine(node, computed[0], result)
    bias = float_constant(layer.inputs[2]) if len(layer.inputs) > 2 else np.zeros(1, np.float32)
    if channels is None or affine is None or bias is None:
        return None
    if not all(_is_per_channel(p, channels, result.rank) for p in (*affine, bias)):
        return None
    scale, shift = (np.broadcast_to(p.ravel(), (channels,)) for p in affine)
    weights, filters = layer.inputs[1], float_constant(layer.inputs[1])
    if (scale != 1).any():
        if filters is None or not isinstance(core, Conv2DFusion) or not np.isfinite(scale).all():
            return None
        weights = weights.replace(data=filters * scale[:, None, None, None])
    inputs = [layer.inputs[0], weights, Graph.constant(bias.ravel() * scale + shift, "float32")]
    return _ending_as(node, layer.replace(inputs=inputs))


def fuse_residual(site: Site, node: Node) -> Node | None:
    """The layer that is computed last adds the other term as it writes its results."""
    result = site.operand(node.outputs[0])
    if not isinstance(node.op, AddFusion) or not site.is_float(node.outputs[0]):
        return None
    for own, residual in (node.inputs[::-1], node.inputs):
        layer = site.private_producer(own, node)
        if layer is None or not isinstance(_open_core(layer), _LAYERS):
            continue
        fused = as_fused(layer.op)
        if not fused.has_residual and site.operand(own) == site.operand(residual) == result:
            op = fused.replace(has_residual=True)
            return _ending_as(node, layer.replace(op=op, inputs=[*layer.inputs, residual]))
    return None


def fuse_activation(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, Activation) or node.op.activation_type in _RARE:
        return None
    layer = site.private_producer(node.inputs[0], node) if len(node.inputs) == 1 else None
    if layer is None or not isinstance(_open_core(layer), _LAYERS | _ARITHMETIC):
        return None
    if not site.is_float(node.outputs[0]):
        return None
    return layer.replace(op=as_fused(layer.op).replace(activation=node.op), outputs=node.outputs)


def fuse_multiply_add(site: Site, node: Node) -> Node | None:
    """One pass over memory instead of two. This comes last, as it hides both nodes."""
    fused = as_fused(node.op)
    if not isinstance(fused.core, AddFusion) or not site.is_float(node.outputs[0]):
        return None
    for product, addend in (node.inputs, node.inputs[::-1]):
        made = site.made_by(product, MulFusion)
        if made and site.private_producer(product, node):
            op = MultiplyAdd(activation_type=fused.core.activation_type)
            op_with_end = fused.replace(core=op) if fused.activation else op
            return node.replace(op=op_with_end, inputs=[*made[1], addend])
    return None


REWRITES = (absorb_padding, fold_scale_and_shift, fuse_residual, fuse_activation)


def _open_core(layer: Node | None) -> Operator | None:
    """The node's main operator, if it does not end in an activation yet."""
    if layer is None:
        return None
    fused = as_fused(layer.op)
    return None if fused.activation or own_activation(fused.core) else fused.core


def _ending_as(node: Node, layer: Node) -> Node:
    """`layer` in the place of `node`, with that node's activation."""
    op = layer.op
    if kind := own_activation(node.op):
        op = as_fused(op).replace(activation=Activation(activation_type=kind))
    return layer.replace(op=op, outputs=node.outputs[:1])


def _fixed_channels(core: Operator, weights: Value) -> int | None:
    """The width of the layer's result, if its weights fix it whatever the input's shape."""
    if weights.data is None or weights.data.ndim < 2:
        return None
    shape = weights.data.shape
    if isinstance(core, MatMulFusion):
        return int(shape[-2 if core.transpose_b else -1])
    return int(
        shape[3] * (core.group or 1) if isinstance(core, Conv2dTransposeFusion) else shape[0]
    )


def _is_per_channel(parameter: Array, channels: int, rank: int) -> bool:
    along_last_axis = parameter.size == channels and parameter.shape[-1:] == (channels,)
    return parameter.ndim <= rank and (parameter.size == 1 or along_last_axis)


def _affine(node: Node, x: Value, operand: Operand) -> tuple[Array, Array] | None:
    """(scale, shift) if `node` computes x * scale + shift from constants."""
    op, one, zero = node.op, np.ones((), np.float32), np.zeros((), np.float32)
    constants = [data for value in node.inputs if (data := float_constant(value)) is not None]
    if len(constants) != len(node.inputs) - 1:
        return None
    if isinstance(op, AddFusion | BiasAdd):
        return one, constants[0]
    if isinstance(op, MulFusion):
        return constants[0], zero
    if node.inputs[0] is not x:
        return None
    if isinstance(op, SubFusion):
        return one, -constants[0]
    if isinstance(op, ScaleFusion):
        aligned = [c.reshape(op.aligned_shape(operand, Operand.of(c))) for c in constants]
        return aligned[0], aligned[1] if len(aligned) > 1 else zero
    if isinstance(op, BatchNorm | FusedBatchNorm):
        *parameters, mean, variance = (c.ravel() for c in constants)
        gamma, beta = parameters or (one, zero)
        with np.errstate(all="ignore"):
            scale = gamma / np.sqrt(variance + np.float32(op.epsilon))
            return scale, beta - mean * scale
    return None
