"""The rewrites of a graph that is to be written: they make only what a phone runs."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Flag, auto

import numpy as np

from ohai.graph import Graph, Node, Operand, Operator, Value
from ohai.ops.activation import Activation
from ohai.ops.convolution import Convolution
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.normalization import LayerNormFusion
from ohai.passes.rewrites import layers, norms, round_trips, spelled_out, trained
from ohai.passes.rewriting import Rewrite, Site, rewrite_all
from ohai.passes.targets import Norm
from ohai.phone.facts import ENDS_IN_ACTIVATION, FUSED_ACTIVATIONS


class Fusion(Flag):
    """What the converter may join. An NPU's driver may take the parts and not the whole."""

    CLIP = auto()  # It becomes an Activation.
    CONVOLUTION_ACTIVATION = auto()
    MATMUL_ACTIVATION = auto()
    ARITHMETIC_ACTIVATION = auto()
    SCALE_AND_SHIFT = auto()  # Biases, scales and batch norms join the layer before them.
    PADDING = auto()
    GATED_ACTIVATION = auto()  # GELU, swish and hard swish.
    LAYER_NORM = auto()
    RESHAPES = auto()
    ACTIVATIONS = CONVOLUTION_ACTIVATION | MATMUL_ACTIVATION | ARITHMETIC_ACTIVATION
    ALL = CLIP | ACTIVATIONS | SCALE_AND_SHIFT | PADDING | GATED_ACTIVATION | LAYER_NORM | RESHAPES


class FileTarget:
    has_identity = False

    def __init__(self, fusions: Fusion = Fusion.ALL) -> None:
        self._fusions = fusions

    def activated(self, op: Operator, activation: Activation) -> Operator | None:
        kind = activation.activation_type
        if not isinstance(op, ENDS_IN_ACTIVATION) or kind not in FUSED_ACTIVATIONS:
            return None
        return op.replace(activation_type=kind) if _activating(op) in self._fusions else None

    def norm(self, node: Node, norm: Norm) -> Node | None:
        """A phone needs gamma and beta, so the sizes must be fixed. The real ones join later."""
        if not norm.centred or min(norm.shape) < 1 or norm.x.type is None:
            return None
        first = norm.x.type.rank - len(norm.shape)
        op = LayerNormFusion(
            begin_norm_axis=first,
            begin_params_axis=first,
            epsilon=norm.epsilon,
            elementwise_affine=True,
        )
        gamma = Value(f"{node.name}/gamma", data=np.ones(norm.shape, np.float32))
        beta = Value(f"{node.name}/beta", data=np.zeros(norm.shape, np.float32))
        return node.replace(op=op, inputs=[norm.x, gamma, beta])

    def may_scale(self, graph: Graph, layer: Node) -> bool:
        """Shared weights would be stored twice."""
        return graph.sole_user(layer.inputs[1]) is layer


def _activating(op: Operator) -> Fusion:
    if isinstance(op, Convolution):
        return Fusion.CONVOLUTION_ACTIVATION
    is_product = isinstance(op, MatMulFusion | FullConnection)
    return Fusion.MATMUL_ACTIVATION if is_product else Fusion.ARITHMETIC_ACTIVATION


_OPTIONAL: dict[Rewrite, Fusion] = {
    spelled_out.fuse_gated_activation: Fusion.GATED_ACTIVATION,
    norms.fuse_norm: Fusion.LAYER_NORM,
    round_trips.reshape_once: Fusion.RESHAPES,
    round_trips.keep_unit_axes: Fusion.RESHAPES,
    layers.absorb_padding: Fusion.PADDING,
    layers.fold_scale_and_shift: Fusion.SCALE_AND_SHIFT,
}


def fuse_converted(graph: Graph, fusions: Fusion = Fusion.ALL) -> None:
    """In place. Each value must declare its type, with -1 for every size that may change."""
    site = Site(graph, _declared(graph), FileTarget(fusions))

    def apply(*rewrites: Rewrite) -> None:
        rewrite_all(site, [r for r in rewrites if r not in _OPTIONAL or _OPTIONAL[r] in fusions])

    # First, while the patterns are still spelled as the source spelled them.
    apply(spelled_out.fuse_gated_activation, norms.fuse_norm)
    apply(round_trips.reshape_once, round_trips.keep_levels_float)
    into_layers = layers.absorb_padding, layers.fold_scale_and_shift, layers.fuse_activation
    apply(*into_layers, round_trips.keep_unit_axes)


def fuse_trained(graph: Graph, known: Mapping[Value, Operand]) -> None:
    """In place. It joins only what training kept apart, so each weight keeps name and value."""
    site = Site(graph, {**_declared(graph), **known}, FileTarget())
    rewrite_all(site, [trained.absorb_bias, trained.join_scale, layers.fuse_activation])


def _declared(graph: Graph) -> dict[Value, Operand]:
    return {
        value: Operand(value.type.dtype, value.type.shape)
        for value in graph.values()
        if value.type is not None and value.data is None
    }
