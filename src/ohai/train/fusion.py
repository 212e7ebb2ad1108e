"""Joins each layer with the bias and activation that training kept apart from it."""

from __future__ import annotations

from ohai.graph import Array, Graph, Node, Value, dtypes
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, BiasAdd, MulFusion, ScaleFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.matmul import FullConnection, MatMulFusion

_LAYERS = (
    MatMulFusion,
    FullConnection,
    Conv2DFusion,
    Conv2dTransposeFusion,
    AddFusion,
    MulFusion,
    ScaleFusion,
)
# All that MindSpore Lite's kernels take.
_FUSED_ACTIVATIONS = (ActivationType.NO_ACTIVATION, ActivationType.RELU, ActivationType.RELU6)


def fuse(graph: Graph) -> None:
    """The fused node has the layer's name, and its result that of the last result."""
    for node in graph.nodes:
        layer = graph.producer(node.inputs[0]) if node.inputs else None
        if layer is not None and graph.sole_user(node.inputs[0]) is node:
            fused = _fused(layer, node)
            if fused is not None:
                graph.remove(layer)
                graph.insert(fused)


def _fused(layer: Node, follower: Node) -> Node | None:
    op, next_op = layer.op, follower.op
    if not isinstance(op, _LAYERS) or op.activation_type != ActivationType.NO_ACTIVATION:
        return None
    inputs = layer.inputs
    if isinstance(next_op, BiasAdd | AddFusion) and _takes_bias(layer, follower.inputs[1]):
        inputs += follower.inputs[1:]
        if isinstance(op, MulFusion):
            op = ScaleFusion(axis=-1)
        elif isinstance(op, FullConnection):
            op = op.replace(has_bias=True)
    elif not isinstance(next_op, Activation):
        return None
    activation = getattr(next_op, "activation_type", ActivationType.NO_ACTIVATION)
    if activation not in _FUSED_ACTIVATIONS:
        return None
    op = op.replace(activation_type=activation)
    return layer.replace(op=op, inputs=inputs, outputs=follower.outputs)


def _takes_bias(layer: Node, bias: Value) -> bool:
    """Whether `bias` holds one value for each output channel of a layer that has none yet."""
    weights = layer.inputs[1].data
    if len(layer.inputs) != 2 or weights is None or bias.data is None:
        return False
    match layer.op:
        case MatMulFusion(transpose_b=transposed) if weights.ndim == 2:
            channels = weights.shape[0 if transposed else 1]
        case Conv2DFusion() | FullConnection():
            channels = weights.shape[0]
        case Conv2dTransposeFusion(group=groups):
            channels = weights.shape[-1] * (groups or 1)
        case MulFusion() if weights.ndim == 1 and _scales_channels(layer.inputs[0], weights):
            channels = len(weights)
        case _:
            return False
    return bool(bias.data.shape == (channels,))


def _scales_channels(x: Value, scale: Array) -> bool:
    """Unlike a Mul, a Scale does not broadcast x."""
    shape = x.type.shape if x.type and x.type.dtype == dtypes.FLOAT32 else ()
    return bool(shape) and len(scale) in (1, shape[-1])
