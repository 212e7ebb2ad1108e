"""Joins element-wise nodes, so that what passes between them never leaves the first cache."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import Node, Operand, Operator, Value
from ohai.ops import arithmetic, unary
from ohai.ops.activation import Activation
from ohai.ops.fused import MultiplyAdd, Pointwise, as_fused, own_activation
from ohai.passes.rewriting import Site
from ohai.passes.targets import RARE_ACTIVATIONS

# What native/kernels/args/elementwise.h allows. A constant number counts as no tensor.
_MOST_STAGES, _MOST_TENSORS = 8, 3
# Each stage is a call for each run of adjacent elements, which a short one would not repay.
_LEAST_RUN = 32
# Anything smaller stays in the first cache anyway.
_LEAST_SIZE = 2048
_ARITHMETIC = (
    *(arithmetic.AddFusion, arithmetic.SubFusion, arithmetic.MulFusion, MultiplyAdd),
    *(arithmetic.DivFusion, arithmetic.RealDiv, arithmetic.SquaredDifference),
    *(arithmetic.Maximum, arithmetic.Minimum),
)
_FUNCTIONS = (
    *(unary.Abs, unary.Neg, unary.Square, unary.Sqrt, unary.Rsqrt, unary.Reciprocal),
    *(unary.Sin, unary.Cos, unary.Log, unary.Erf, unary.Floor, unary.Ceil, unary.Round),
)
_EXPONENTS = (2, 3, 0.5, -0.5, -1)


def join_pointwise(site: Site, node: Node) -> Node | None:
    result = site.operand(node.outputs[0])
    # Arithmetic on sizes is folded, and stays symbolic only as the nodes that it is.
    if result is None or result.data is not None or not _is_joinable(site, node, result):
        return None
    if result.size < _LEAST_SIZE and not site.sizes_vary:
        return None
    for value in node.inputs:
        first = site.graph.producer(value)
        if first is None or site.graph.sole_user(value) is not node:
            continue
        between = site.operand(value)
        if between is None or between.data is not None or between.shape != result.shape:
            continue
        if _is_joinable(site, first, result) and (joined := _joined(first, node)):
            return joined
    return None


def _joined(first: Node, second: Node) -> Node | None:
    (between,) = first.outputs
    inputs = list(dict.fromkeys(v for v in (*first.inputs, *second.inputs) if v is not between))
    places = {value: place for place, value in enumerate(inputs)}
    stages: list[tuple[Operator, tuple[int, ...]]] = []
    for node in first, second:
        own = _stages(node)
        start = len(inputs) + len(stages)
        moved = [*(places[value] for value in node.inputs), *range(start, start + len(own))]
        stages += [(op, tuple(moved[place] for place in sources)) for op, sources in own]
        places[between] = moved[-1]
    tensors = sum(not _is_number(value) for value in inputs)
    if len(stages) > _MOST_STAGES or not 0 < tensors <= _MOST_TENSORS:
        return None
    return second.replace(op=Pointwise(stages=tuple(stages)), inputs=inputs)


def _stages(node: Node) -> Sequence[tuple[Operator, tuple[int, ...]]]:
    op = node.op
    return op.stages if isinstance(op, Pointwise) else [(op, tuple(range(len(node.inputs))))]


def _is_number(value: Value) -> bool:
    return value.constant is not None and value.constant.size == 1


def _is_joinable(site: Site, node: Node, result: Operand) -> bool:
    if not (_has_stage(node) and all(map(site.is_float, node.inputs))):
        return False
    sizes = {operand.size for value in node.inputs if (operand := site.operand(value))}
    return sizes <= {1, result.size} or site.sizes_vary or result.shape[-1] >= _LEAST_RUN


def _has_stage(node: Node) -> bool:
    op = node.op
    if isinstance(op, Activation):
        return len(node.inputs) == 1 and op.activation_type not in RARE_ACTIVATIONS
    if isinstance(op, unary.ExpFusion):
        return op.exponent() == (1, 0)
    if isinstance(op, arithmetic.PowFusion):
        exponent = node.inputs[1].constant
        is_simple = exponent is not None and exponent.size == 1 and exponent.item() in _EXPONENTS
        return is_simple and (op.scale, op.shift) == (1, 0)
    core = as_fused(op).core
    if type(core) in _ARITHMETIC:
        return own_activation(core) not in RARE_ACTIVATIONS
    return type(op) in (Pointwise, *_FUNCTIONS)
