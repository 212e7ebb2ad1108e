"""Recognises the activations that exporters spell out as several nodes."""

from __future__ import annotations

import math

from ohai.graph import Node, Value
from ohai.ops.activation import Activation, Clip, Elu, LeakyRelu
from ohai.ops.arithmetic import AddFusion, DivFusion, MulFusion, RealDiv
from ohai.ops.attributes import ActivationType
from ohai.ops.fused import own_activation
from ohai.ops.unary import Erf
from ohai.passes.rewrites.algebra import as_product, is_close, plus_number, terms
from ohai.passes.rewriting import Site

_GATED = {
    ActivationType.SIGMOID: ActivationType.SWISH,
    ActivationType.HSIGMOID: ActivationType.HSWISH,
}


def use_activation(site: Site, node: Node) -> Node | None:
    """Only an Activation fuses into the layer before it."""
    op = node.op
    if not (node.inputs and site.is_float(node.outputs[0])):
        return None
    if isinstance(op, LeakyRelu):
        op = Activation(activation_type=ActivationType.LEAKY_RELU, alpha=op.negative_slope)
    elif isinstance(op, Elu):
        op = Activation(activation_type=ActivationType.ELU, alpha=op.alpha)
    elif isinstance(op, Clip):
        given = [value.constant for value in node.inputs[1:]]
        bounds = [float(data.item()) for data in given if data is not None and data.size]
        if len(bounds) < len(given):
            return None
        low, high = *bounds, *(op.min, op.max)[len(bounds) :]
        op = Activation(activation_type=ActivationType.HARD_TANH, min_val=low, max_val=high)
        if op.bounds != (low, high):
            return None
    else:
        return None
    return node.replace(op=op, inputs=node.inputs[:1])


def fuse_gated_activation(site: Site, node: Node) -> Node | None:
    """Swish, hard swish and both forms of GELU are each x times a gate of x."""
    if not isinstance(node.op, MulFusion | DivFusion | RealDiv):
        return None
    for gate in as_product(site, node.outputs[0]).factors:
        if found := _gate(site, gate):
            activation, x, coefficient = found
            if as_product(site, node.outputs[0], x).equals(coefficient, x, gate):
                return node.replace(op=activation, inputs=[x])
    return None


REWRITES = (use_activation, fuse_gated_activation)


def _gate(site: Site, gate: Value) -> tuple[Activation, Value, float] | None:
    """(f, x, c) such that f(x) is c * x * gate."""
    if made := site.made_by(gate, Activation):
        op, (x,) = made
        if op.activation_type in _GATED:
            return Activation(activation_type=_GATED[op.activation_type]), x, 1
        if op.bounds == (0, 6) and (shifted := plus_number(site, x)) and shifted.number == 3:
            return Activation(activation_type=ActivationType.HSWISH), shifted.x, 1 / 6
    adder = site.graph.producer(gate)
    if (
        adder
        and isinstance(adder.op, AddFusion)
        and own_activation(adder.op) == ActivationType.RELU6
    ):
        for x, three in (adder.inputs, adder.inputs[::-1]):
            if site.scalar(three, x) == 3:
                return Activation(activation_type=ActivationType.HSWISH), x, 1 / 6
    lifted = plus_number(site, gate)
    if lifted is None or lifted.number != 1:
        return None
    if erf := site.made_by(lifted.x, Erf):
        source = _scaled_by(site, erf.inputs[0], math.sqrt(0.5))
        return (Activation(activation_type=ActivationType.GELU), source, 0.5) if source else None
    tanh = site.made_by(lifted.x, Activation)
    if tanh and tanh.op.activation_type == ActivationType.TANH:
        cubic = _scaled_by(site, tanh.inputs[0], math.sqrt(2 / math.pi))
        for x, cube in terms(site, cubic) if cubic else ():
            if as_product(site, cube, x).equals(0.044715, x, x, x):
                return Activation(activation_type=ActivationType.GELU, approximate=True), x, 0.5
    return None


def _scaled_by(site: Site, value: Value, coefficient: float) -> Value | None:
    product = as_product(site, value, depth=1)
    fits = len(product.factors) == 1 and is_close(product.coefficient, coefficient)
    return product.factors[0] if fits else None
