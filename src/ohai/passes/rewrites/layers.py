"""Folds what stands around a convolution or a dense layer into it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai.graph import Array, Format, Graph, Node, Operand, Operator, Shape, Value, dtypes
from ohai.ops import windows
from ohai.ops.activation import Activation, PReLUFusion
from ohai.ops.arithmetic import AddFusion, BiasAdd, MulFusion, ScaleFusion, SubFusion
from ohai.ops.attributes import PaddingMode, PadMode
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.expanding import PadFusion
from ohai.ops.fused import Fused, Layer, MultiplyAdd, as_fused, own_activation
from ohai.ops.layout import Transpose
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.normalization import BatchNorm, FusedBatchNorm, LayerNormFusion
from ohai.ops.quantization import Dequantize
from ohai.ops.reshaping import Reshape, Squeeze, Unsqueeze
from ohai.passes.rewrites.squeezes import squeezed_image
from ohai.passes.rewriting import Site, float_constant

# Beyond this, padding is better left to a node of its own.
_MOST_PADDING = 64


class _Affine(NamedTuple):
    """`x * scale + shift`, of which either may be absent."""

    scale: Array | None = None
    shift: Array | None = None


def absorb_padding(site: Site, node: Node) -> Node | None:
    op = node.op
    if not isinstance(op, Conv2DFusion) or op.pad_mode == PadMode.SAME:
        return None
    made = site.made_by(node.inputs[0], PadFusion) if site.operand(node.outputs[0]) else None
    if made is None or made.op.padding_mode != PaddingMode.CONSTANT:
        return None
    pad, (x, *others) = made
    given = [Operand.of(data) for value in others if (data := value.constant) is not None]
    source = site.operand(x)
    if source is None or source.rank != 4 or len(given) < len(others):
        return None
    batch, rows, columns, channels = pad.widths(source, *given[:1])
    filler = given[1].values().item() if len(given) > 1 else pad.constant_value
    if filler != 0 or any(batch + channels) or max(rows + columns) > _MOST_PADDING:
        return None
    own = sum(windows.paddings(op.pad_list), ())
    pads = tuple(a + b for a, b in zip(own, rows + columns, strict=True))
    op = op.replace(pad_mode=PadMode.PAD, pad_list=pads)
    return node.replace(op=op, inputs=[x, *node.inputs[1:]])


def fold_scale_and_shift(site: Site, node: Node) -> Node | None:
    """A bias, a scale or a batch norm goes into the weights and the bias of the layer before."""
    if any(map(site.graph.is_used, node.outputs[1:])) or not site.is_float(node.outputs[0]):
        return None
    computed = [value for value in node.inputs if value.constant is None]
    layer = _open_layer_behind(site, computed[0], node) if len(computed) == 1 else None
    if layer is None or (isinstance(layer.op, Fused) and layer.op.has_residual):
        return None
    channels, rank = fixed_channels(site, layer), site.rank(computed[0])
    affine = _affine(node, computed[0], rank) if rank else None
    if channels is None or rank is None or affine is None:
        return None
    parameters = [p for p in affine if p is not None] + [v.constant for v in layer.inputs[2:]]
    if not all(_is_per_channel(p, channels, rank) for p in parameters):
        return None
    scale, shift = (p if p is None else np.resize(p, channels) for p in affine)
    changed = layer if scale is None or (scale == 1).all() else _scaled(site, layer, scale)
    if changed and shift is not None:
        source = next(value for value in reversed(node.inputs) if value.constant is not None)
        changed = _shifted(changed, shift, source.name)
    return changed and ending_as(site, node, changed)


def fuse_residual(site: Site, node: Node) -> Node | None:
    """The layer that is computed last adds the other term as it writes its results."""
    result = site.operand(node.outputs[0])
    if not isinstance(node.op, AddFusion) or not site.is_float(node.outputs[0]):
        return None
    for own, residual in (node.inputs[::-1], node.inputs):
        layer = site.private_producer(own, node)
        if layer is None or not isinstance(_open_core(layer), Layer):
            continue
        fused = as_fused(layer.op)
        if not fused.has_residual and site.operand(own) == site.operand(residual) == result:
            op = fused.replace(has_residual=True)
            return ending_as(site, node, layer.replace(op=op, inputs=[*layer.inputs, residual]))
    return None


def fuse_activation(site: Site, node: Node) -> Node | None:
    if not isinstance(node.op, Activation) or len(node.inputs) != 1:
        return None
    layer = _open_layer_behind(site, node.inputs[0], node)
    return ending_as(site, node, layer) if layer and site.is_float(node.outputs[0]) else None


def fuse_slopes(site: Site, node: Node) -> Node | None:
    """A PReLU joins the convolution before it, if it has a constant slope for each channel."""
    if not isinstance(node.op, PReLUFusion) or len(node.inputs) != 2:
        return None
    layer, slopes = site.private_producer(node.inputs[0], node), float_constant(node.inputs[1])
    if layer is None or slopes is None or not isinstance(_open_core(layer), Conv2DFusion):
        return None
    channels = fixed_channels(site, layer)
    if node.op.layout != Format.NHWC or not channels or not _is_per_channel(slopes, channels, 4):
        return None
    op = as_fused(layer.op).replace(slopes=tuple(np.resize(slopes, channels).tolist()))
    return layer.replace(op=op, outputs=node.outputs) if site.is_float(node.outputs[0]) else None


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
            return node.replace(op=op_with_end, inputs=[*made.inputs, addend])
    return None


REWRITES = (absorb_padding, fold_scale_and_shift, fuse_residual, fuse_activation, fuse_slopes)


def fixed_channels(site: Site, layer: Node) -> int | None:
    """The width of the layer's result, if its weights fix it whatever the input's shape."""
    shape = _weights_shape(site, layer.inputs[1]) if len(layer.inputs) > 1 else ()
    match as_fused(layer.op).core:
        case MatMulFusion(transpose_b=transposed) if len(shape) > 1:
            return shape[-2 if transposed else -1]
        case Conv2DFusion() | FullConnection() if len(shape) > 1:
            return shape[0]
        case Conv2dTransposeFusion(group=groups) if len(shape) == 4:
            return shape[3] * (groups or 1)
        case LayerNormFusion(begin_params_axis=axis) if len(shape) == 1:
            rank = site.rank(layer.outputs[0])
            return shape[0] if rank and axis in (-1, rank - 1) else None
    return None


def _weights_shape(site: Site, weights: Value) -> Shape:
    """() unless they are stored, as they are or as integers that are yet to be moved."""
    stored = weights
    while made := site.made_by(stored, Dequantize, Transpose, Reshape, Unsqueeze):
        if any(value.constant is None for value in made.inputs[1:]):
            return ()
        stored = made.inputs[0]
    known = site.operand(weights)
    return () if known is None or stored.data is None else known.shape


def with_bias(layer: Node, bias: Value) -> Node:
    op = layer.op.replace(has_bias=True) if isinstance(layer.op, FullConnection) else layer.op
    return layer.replace(op=op, inputs=[*layer.inputs[:2], bias])


def ending_as(site: Site, node: Node, layer: Node) -> Node | None:
    """What gives the result of `node`, now that `layer` does its work but for its activation."""
    op: Operator | None = layer.op
    if isinstance(node.op, Activation):
        op = site.target.activated(layer.op, node.op)
    elif kind := own_activation(node.op):
        op = site.target.activated(layer.op, Activation(activation_type=kind))
    if op is None:
        return None
    follower = site.graph.sole_user(layer.outputs[0])
    if follower is None or not isinstance(follower.op, Squeeze):
        return layer.replace(op=op, outputs=node.outputs[:1])
    image = site.add_beside(layer.replace(op=op))
    return follower.replace(inputs=[image], outputs=node.outputs[:1])


def _open_layer_behind(site: Site, value: Value, user: Node) -> Node | None:
    """The node with no activation yet whose result only `user` reads, as `value`.

    The Squeeze that ends a one-dimensional convolution may lie between.
    """
    node = site.private_producer(value, user)
    if node and squeezed_image(site, value):
        node = site.private_producer(node.inputs[0], node)
    return node if _open_core(node) else None


def _open_core(layer: Node | None) -> Operator | None:
    """The node's main operator, if it does not end in an activation yet."""
    if layer is None:
        return None
    fused = as_fused(layer.op)
    return None if fused.activation or fused.slopes or own_activation(fused.core) else fused.core


def _is_per_channel(parameter: Array | None, channels: int, rank: int) -> bool:
    """Whether it holds a finite float for each channel, or one for them all."""
    if parameter is None or parameter.dtype != dtypes.FLOAT32 or parameter.ndim > rank:
        return False
    along_last_axis = parameter.size == channels and parameter.shape[-1:] == (channels,)
    return (parameter.size == 1 or along_last_axis) and bool(np.isfinite(parameter).all())


def _scaled(site: Site, layer: Node, scale: Array) -> Node | None:
    x, weights, *biases = layer.inputs
    data = float_constant(weights)
    if data is None or not site.target.may_scale(site.graph, layer):
        return None
    match as_fused(layer.op).core:
        case Conv2dTransposeFusion(group=groups):
            by_group = scale.reshape(groups or 1, 1, 1, -1)
            factors = np.repeat(by_group, len(data) // len(by_group), axis=0)
        case MatMulFusion(transpose_b=transposed):
            factors = scale[:, None] if transposed else scale
        case _:
            factors = scale.reshape(-1, *(1,) * (data.ndim - 1))
    biases = [v.replace(data=v.data.ravel() * scale) for v in biases if v.data is not None]
    return layer.replace(inputs=[x, weights.replace(data=data * factors), *biases])


def _shifted(layer: Node, shift: Array, name: str) -> Node:
    """Users choose the weights to train by name, so a bias that was blank takes the shift's."""
    old = layer.inputs[2].data if len(layer.inputs) > 2 else None
    if old is None or not old.any():
        return with_bias(layer, Graph.constant(shift, name=name))
    return with_bias(layer, layer.inputs[2].replace(data=old.ravel() + shift))


def _affine(node: Node, x: Value, rank: int) -> _Affine | None:
    """What `node` does to `x`, if its other inputs are constants."""
    op = node.op
    constants = [data for value in node.inputs if (data := float_constant(value)) is not None]
    if len(constants) != len(node.inputs) - 1:
        return None
    if isinstance(op, AddFusion | BiasAdd):
        return _Affine(shift=constants[0])
    if isinstance(op, MulFusion):
        return _Affine(scale=constants[0])
    if node.inputs[0] is not x:
        return None
    if isinstance(op, SubFusion):
        return _Affine(shift=-constants[0])
    if isinstance(op, ScaleFusion):
        spanned = rank - op.axis % rank
        return _Affine(*(c.reshape(c.shape + (1,) * (spanned - c.ndim)) for c in constants))
    if isinstance(op, BatchNorm | FusedBatchNorm):
        *parameters, mean, variance = (c.ravel() for c in constants)
        gamma, beta = parameters or (1, 0)
        with np.errstate(all="ignore"):
            scale = gamma / np.sqrt(variance + np.float32(op.epsilon))
            return _Affine(scale, beta - mean * scale)
    return None
