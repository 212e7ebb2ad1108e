"""A matcher finds what some nodes compute, and its target says in what form they may be one."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from ohai.graph import Graph, Node, Operator, Shape, Value
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, DivFusion, MulFusion, ScaleFusion, SubFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.fused import Layer, RowNorm, as_fused
from ohai.ops.normalization import LayerNormFusion

_ARITHMETIC = AddFusion | SubFusion | MulFusion | DivFusion | ScaleFusion
# No kernel computes these, and a layer should not fall back to numpy for their sake.
RARE_ACTIVATIONS = {
    ActivationType.SOFTSIGN,
    ActivationType.SELU,
    ActivationType.THRESHOLDRELU,
    ActivationType.SIGN,
    ActivationType.FAST_GELU,
}


class Norm(NamedTuple):
    """`x / sqrt(mean(x^2) + epsilon)` over the last axes of x, which have the sizes `shape`."""

    x: Value
    shape: Shape
    epsilon: float
    centred: bool  # Whether x first loses its mean.


class Target(Protocol):
    """What a rewritten graph may hold. A method gives None if there is no such form."""

    has_identity: bool

    def activated(self, op: Operator, activation: Activation) -> Operator | None:
        """`op`, which has no activation yet, with this one at its end."""

    def norm(self, node: Node, norm: Norm) -> Node | None:
        """To put in the place of `node`, which is the last of those that spell `norm`."""

    def may_scale(self, graph: Graph, layer: Node) -> bool:
        """Whether a scaled copy of the layer's weights is worth having."""


class CpuTarget:
    """All that this CPU runs. Whatever it makes holds for every shape."""

    has_identity = True

    def activated(self, op: Operator, activation: Activation) -> Operator | None:
        fused = as_fused(op)
        if (
            isinstance(fused.core, Layer | _ARITHMETIC)
            and activation.activation_type not in RARE_ACTIVATIONS
        ):
            return fused.replace(activation=activation)
        return None

    def norm(self, node: Node, norm: Norm) -> Node | None:
        if len(norm.shape) == 1:
            op: Operator = RowNorm(epsilon=norm.epsilon, centred=norm.centred)
        elif norm.centred:
            first = -len(norm.shape)
            op = LayerNormFusion(
                begin_norm_axis=first, begin_params_axis=first, epsilon=norm.epsilon
            )
        else:
            return None
        return node.replace(op=op, inputs=[norm.x])

    def may_scale(self, graph: Graph, layer: Node) -> bool:
        """A matrix may be large, and its copy would stay in memory beside the file's."""
        return isinstance(as_fused(layer.op).core, Conv2DFusion)


CPU = CpuTarget()
