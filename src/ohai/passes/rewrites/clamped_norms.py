"""Joins a learning batch norm and the ReLU after it, so that a step never stores what lies between.

The gradient goes first: until it is rewritten, it too reads that value.
"""

from __future__ import annotations

import math

from ohai.graph import Node, Operator
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType
from ohai.ops.clamped_norms import ClampedBatchNorm, ClampedBatchNormGrad
from ohai.ops.elementwise_gradients import ActivationGrad
from ohai.ops.fused import own_activation
from ohai.ops.normalization_gradients import BatchNormGrad, TrainingBatchNorm
from ohai.passes.rewriting import Site

_CEILINGS = {ActivationType.RELU: math.inf, ActivationType.RELU6: 6.0}


def fuse_clamp_gradient(site: Site, node: Node) -> Node | None:
    if type(node.op) is not BatchNormGrad:
        return None
    mask = site.private_producer(node.inputs[0], node)
    if mask is None or (ceiling := _ceiling(mask.op, ActivationGrad)) is None:
        return None
    dy, saved = mask.inputs[:2]
    relu = site.made_by(saved, Activation)
    if relu and _ceiling(relu.op, Activation) == math.inf:  # It keeps what is above 0 as it is.
        saved = relu.inputs[0]
    norm = site.graph.producer(saved)
    if norm is None or type(norm.op) is not TrainingBatchNorm or norm.outputs[0] is not saved:
        return None
    x, scale, offset = norm.inputs[:3]
    if node.inputs[1:5] != (x, scale, *norm.outputs[3:]) or node.op.epsilon != norm.op.epsilon:
        return None
    op = ClampedBatchNormGrad(**node.op.attributes, ceiling=ceiling)
    return node.replace(op=op, inputs=[dy, *node.inputs[1:5], offset])


def fuse_clamp(site: Site, node: Node) -> Node | None:
    ceiling = _ceiling(node.op, Activation)
    if ceiling is None or len(node.inputs) != 1:
        return None
    (y,) = node.inputs
    norm = site.graph.producer(y)
    if norm is None or type(norm.op) is not TrainingBatchNorm or norm.outputs[0] is not y:
        return None
    if site.graph.sole_user(y) is not node:
        return None
    op = ClampedBatchNorm(epsilon=norm.op.epsilon, ceiling=ceiling)
    return norm.replace(op=op, outputs=[*node.outputs, *norm.outputs[1:]])


def _ceiling(op: Operator, kind: type[Operator]) -> float | None:
    return _CEILINGS.get(own_activation(op)) if isinstance(op, kind) else None
