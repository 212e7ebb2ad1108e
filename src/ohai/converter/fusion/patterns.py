"""Finds functions that the source spells out, and steps that undo each other.

A rewrite gives a node to take the place of the one it is shown, a value to read instead, or None.
"""

from __future__ import annotations

import math

import numpy as np

from ohai.graph import Graph, Node, Operator, Value, dtypes
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType, ReduceMode
from ohai.ops.normalization import LayerNormFusion

_GELU_CUBIC = 0.044715
_GATED = {
    ActivationType.SIGMOID: ActivationType.SWISH,
    ActivationType.HSIGMOID: ActivationType.HSWISH,
}
# The longest product in any pattern.
_MOST_FACTORS = 3


def _inputs(graph: Graph, value: Value, primitive: str, **attributes: object) -> tuple[Value, ...]:
    """The inputs of the node that gives `value`, if it is such a node; else nothing."""
    node = graph.producer(value)
    if node is None or node.op.primitive != primitive:
        return ()
    return node.inputs if attributes.items() <= node.op.attributes.items() else ()


def _number(value: Value) -> float | None:
    data = value.data
    return data.item() if data is not None and data.size == 1 else None


def _is_about(number: float | None, wanted: float) -> bool:
    """To the precision of float32."""
    return number is not None and math.isclose(number, wanted, rel_tol=2e-7)


def _product(graph: Graph, value: Value, depth: int = 0) -> tuple[float, list[Value]]:
    """`value` as a number times factors. A result that others read too counts as one factor."""
    if (number := _number(value)) is not None:
        return number, []
    if depth == 0 or (depth <= _MOST_FACTORS and graph.sole_user(value)):
        if pair := _inputs(graph, value, "MulFusion"):
            (a, left), (b, right) = (_product(graph, factor, depth + 1) for factor in pair)
            return a * b, left + right
        if (pair := _inputs(graph, value, "DivFusion")) and (divisor := _number(pair[1])):
            coefficient, factors = _product(graph, pair[0], depth + 1)
            return coefficient / divisor, factors
        if (pair := _inputs(graph, value, "PowFusion")) and _number(pair[1]) == 3:
            return 1, [pair[0]] * 3
    return 1, [value]


def _is_product(graph: Graph, value: Value, coefficient: float, factors: list[Value]) -> bool:
    found = _product(graph, value)
    return _is_about(found[0], coefficient) and found[1] == factors


def _gelu(graph: Graph, x: Value, gate: Value) -> Operator | None:
    """If `gate` is 1 + erf(x / sqrt 2), or its approximation by tanh."""
    terms = _inputs(graph, gate, "AddFusion")
    if not terms or _number(terms[1]) != 1:
        return None
    if inner := _inputs(graph, terms[0], "Erf"):
        is_exact = _is_product(graph, inner[0], math.sqrt(0.5), [x])
        return Activation(activation_type=ActivationType.GELU) if is_exact else None
    if inner := _inputs(graph, terms[0], "Activation", activation_type=ActivationType.TANH):
        coefficient, factors = _product(graph, inner[0])
        cubic = _inputs(graph, factors[0], "AddFusion") if len(factors) == 1 else ()
        is_sum = _is_about(coefficient, math.sqrt(2 / math.pi)) and x in cubic
        if is_sum and _is_product(graph, cubic[cubic[0] is x], _GELU_CUBIC, [x] * 3):
            return Activation(activation_type=ActivationType.GELU, approximate=True)
    return None


def _swish(graph: Graph, x: Value, gate: Value) -> Operator | None:
    for kind, fused in _GATED.items():
        if _inputs(graph, gate, "Activation", activation_type=kind) == (x,):
            return Activation(activation_type=fused)
    return None


def gated_activation(graph: Graph, node: Node) -> Node | None:
    """GELU, swish and hard swish: each is x times a function of x."""
    if node.op.primitive not in ("MulFusion", "DivFusion"):
        return None
    coefficient, factors = _product(graph, node.outputs[0])
    find = {0.5: _gelu, 1: _swish}.get(coefficient)
    if find is None or len(factors) != 2:
        return None
    for x, gate in (factors, factors[::-1]):
        if x.type == node.outputs[0].type and (op := find(graph, x, gate)) is not None:
            return node.replace(op=op, inputs=[x])
    return None


def layer_norm(graph: Graph, node: Node) -> Node | None:
    """(x - mean) / sqrt(variance + epsilon) over the last axes. Gamma and beta join later."""
    if node.op.primitive != "DivFusion":
        return None
    centred, deviation = node.inputs
    mean = {"mode": ReduceMode.ReduceMean, "keep_dims": True}
    try:
        x, centre = _inputs(graph, centred, "SubFusion")
        (shifted,) = _inputs(graph, deviation, "Sqrt")
        variance, epsilon = _inputs(graph, shifted, "AddFusion")
        squares, axes = _inputs(graph, variance, "ReduceFusion", **mean)
    except ValueError:
        return None
    if (
        _inputs(graph, squares, "MulFusion") != (centred, centred)
        or _inputs(graph, centre, "ReduceFusion", **mean) != (x, axes)
        or x.type is None
        or x.type != node.outputs[0].type
        or axes.data is None
        or (number := _number(epsilon)) is None
    ):
        return None
    first = x.type.rank - axes.data.size
    shape = x.type.shape[first:]
    if axes.data.tolist() != list(range(first, x.type.rank)) or min(shape) < 1:
        return None
    op = LayerNormFusion(
        begin_norm_axis=first, begin_params_axis=first, epsilon=number, elementwise_affine=True
    )
    gamma = Value(f"{node.name}/gamma", data=np.ones(shape, np.float32))
    beta = Value(f"{node.name}/beta", data=np.zeros(shape, np.float32))
    return node.replace(op=op, inputs=[x, gamma, beta])


def reshape_of_reshape(graph: Graph, node: Node) -> Node | None:
    if node.op.primitive != "Reshape":
        return None
    x, target = node.inputs
    first = graph.producer(x)
    if first is None or first.op.primitive not in ("Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        return None
    # A 0 would copy a size of the tensor in between.
    is_absolute = target.data is not None and target.data.all()
    return node.replace(inputs=[first.inputs[0], target]) if is_absolute else None


def unsqueeze_of_squeeze(graph: Graph, node: Node) -> Value | None:
    """Found between one-dimensional convolutions."""
    if node.op.primitive != "Unsqueeze":
        return None
    source = _inputs(graph, node.inputs[0], "Squeeze", **node.op.attributes)
    return source[0] if source else None


def cast_of_levels(graph: Graph, node: Node) -> Value | None:
    """Quantised levels need not become integers, only to be read as floats again."""
    if node.op.primitive != "Cast" or _number(node.inputs[1]) != dtypes.to_id(dtypes.FLOAT32):
        return None
    levels = node.inputs[0]
    source = _inputs(graph, levels, "Cast")
    if not source or levels.type is None or levels.type.dtype.kind not in "iu":
        return None
    bounds = np.iinfo(levels.type.dtype)
    clamp = {
        "activation_type": ActivationType.HARD_TANH,
        "min_val": bounds.min,
        "max_val": bounds.max,
    }
    clamped = _inputs(graph, source[0], "Activation", **clamp)
    terms = clamped and (_inputs(graph, clamped[0], "AddFusion") or clamped)
    return source[0] if terms and all(_is_whole(graph, term) for term in terms) else None


def _is_whole(graph: Graph, value: Value) -> bool:
    if value.data is not None:
        return bool((value.data == np.rint(value.data)).all())
    return bool(_inputs(graph, value, "Round"))


REWRITES = (gated_activation, layer_norm, reshape_of_reshape, cast_of_levels)
