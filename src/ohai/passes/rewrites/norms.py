"""Recognises layer norm and root-mean-square norm where an exporter has spelled them out."""

from __future__ import annotations

from typing import NamedTuple

from ohai.graph import Graph, Node, Shape, Value
from ohai.ops.arithmetic import DivFusion, MulFusion, RealDiv, SubFusion
from ohai.ops.attributes import ReduceMode
from ohai.ops.fused import RowNorm, own_activation
from ohai.ops.normalization import LayerNormFusion
from ohai.ops.reduction import ReduceFusion
from ohai.ops.unary import Reciprocal, Rsqrt, Sqrt
from ohai.passes.rewrites.algebra import as_product, exponent_of, plus_number, terms
from ohai.passes.rewriting import Site, float_constant
from ohai.passes.targets import Norm


class _Mean(NamedTuple):
    """Over the last axes of x, which have the sizes `shape` and are kept."""

    x: Value
    shape: Shape


def fuse_norm(site: Site, node: Node) -> Node | None:
    """x / sqrt(mean(x^2) + epsilon), which is a layer norm if x is some y less its mean."""
    if own_activation(node.op) or not site.is_float(node.outputs[0]):
        return None
    if isinstance(node.op, DivFusion | RealDiv):
        candidates = [(node.inputs[0], _under_root(site, node.inputs[1]))]
    elif isinstance(node.op, MulFusion):
        candidates = [
            (x, _under_inverse_root(site, y)) for x, y in (node.inputs, node.inputs[::-1])
        ]
    else:
        return None
    for x, radicand in candidates:
        shifted = radicand and plus_number(site, radicand)
        variance = shifted and _mean_of(site, shifted.x)
        if shifted and variance and as_product(site, variance.x, x).equals(1, x, x):
            source = _before_centring(site, x, len(variance.shape))
            norm = Norm(source or x, variance.shape, shifted.number, centred=source is not None)
            return site.target.norm(node, norm)
    return None


def absorb_norm_parameter(site: Site, node: Node) -> Node | None:
    """A norm takes in the product with gamma that follows it, and then the sum with beta."""
    made = site.made_by(node.outputs[0], MulFusion)
    if made and len(made.inputs) != 2:  # Its shape rule will say so.
        return None
    pairs = [made.inputs, made.inputs[::-1]] if made else terms(site, node.outputs[0])
    for normed, parameter in pairs:
        norm, data, result = (
            site.private_producer(normed, node),
            float_constant(parameter),
            site.operand(normed),
        )
        if norm is None or data is None or result is None or len(norm.inputs) != (1 if made else 2):
            continue
        op = norm.op
        by_rows = (
            isinstance(op, LayerNormFusion) and op.begin_norm_axis == op.begin_params_axis == -1
        )
        if isinstance(op, LayerNormFusion) and by_rows and made:
            op = RowNorm(epsilon=op.epsilon, centred=True)  # No gamma of its own fixes its width.
        fits = 1 < data.size == data.shape[-1] == result.shape[-1] and data.ndim <= result.rank
        if fits and (by_rows or isinstance(op, RowNorm)):
            inputs = [*norm.inputs, Graph.constant(data.ravel(), name=parameter.name)]
            return node.replace(op=op, inputs=inputs, name=norm.name)
    return None


REWRITES = (fuse_norm, absorb_norm_parameter)


def _under_root(site: Site, value: Value) -> Value | None:
    node = site.graph.producer(value)
    is_root = site.made_by(value, Sqrt) or exponent_of(site, value) == 0.5
    return node.inputs[0] if node and is_root else None


def _under_inverse_root(site: Site, value: Value) -> Value | None:
    node = site.graph.producer(value)
    if node is None:
        return None
    if site.made_by(value, Rsqrt) or exponent_of(site, value) == -0.5:
        return node.inputs[0]
    if site.made_by(value, Reciprocal):
        return _under_root(site, node.inputs[0])
    if site.made_by(value, DivFusion) and site.scalar(node.inputs[0], node.inputs[1]) == 1:
        return _under_root(site, node.inputs[1])
    return None


def _before_centring(site: Site, value: Value, axis_count: int) -> Value | None:
    """x, if `value` is x less its mean over that many last axes."""
    difference = site.made_by(value, SubFusion)
    if difference is None:
        return None
    x, centre = difference[1]
    mean = _mean_of(site, centre)
    return x if mean and mean.x is x and len(mean.shape) == axis_count else None


def _mean_of(site: Site, value: Value) -> _Mean | None:
    made = site.made_by(value, ReduceFusion)
    if made is None or len(made.inputs) != 2:
        return None
    op, (x, axes) = made
    if op.mode != ReduceMode.ReduceMean or not op.keep_dims or op.reduce_to_end:
        return None
    operand, rank, given = site.operand(x), site.rank(x), axes.constant
    if operand is None or not rank or given is None or not given.size:
        return None
    first = rank - given.size
    is_last = sorted(axis % rank for axis in given.ravel().tolist()) == list(range(first, rank))
    return _Mean(x, operand.shape[first:]) if is_last else None
