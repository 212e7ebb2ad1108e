"""The rewrites of a graph that is to be written: they make only what a phone runs."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ohai.graph import Graph, Node, Operand, Operator, Value
from ohai.ops.activation import Activation
from ohai.ops.normalization import LayerNormFusion
from ohai.passes.rewrites import layers, norms, round_trips, spelled_out, trained
from ohai.passes.rewriting import Site, rewrite_all
from ohai.passes.targets import Norm
from ohai.phone.facts import ENDS_IN_ACTIVATION, FUSED_ACTIVATIONS


class FileTarget:
    has_identity = False

    def activated(self, op: Operator, activation: Activation) -> Operator | None:
        kind = activation.activation_type
        if isinstance(op, ENDS_IN_ACTIVATION) and kind in FUSED_ACTIVATIONS:
            return op.replace(activation_type=kind)
        return None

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


FILE = FileTarget()


def fuse_converted(graph: Graph) -> None:
    """In place. Each value must declare its type, with -1 for every size that may change."""
    site = Site(graph, _declared(graph), FILE)
    # First, while the patterns are still spelled as the source spelled them.
    rewrite_all(site, [spelled_out.fuse_gated_activation, norms.fuse_norm])
    rewrite_all(site, [round_trips.reshape_once, round_trips.keep_levels_float])
    into_layers = layers.absorb_padding, layers.fold_scale_and_shift, layers.fuse_activation
    rewrite_all(site, [*into_layers, round_trips.keep_unit_axes])


def fuse_trained(graph: Graph, known: Mapping[Value, Operand]) -> None:
    """In place. It joins only what training kept apart, so each weight keeps name and value."""
    site = Site(graph, {**_declared(graph), **known}, FILE)
    rewrite_all(site, [trained.absorb_bias, trained.join_scale, layers.fuse_activation])


def _declared(graph: Graph) -> dict[Value, Operand]:
    return {
        value: Operand(value.type.dtype, value.type.shape)
        for value in graph.values()
        if value.type is not None and value.data is None
    }
