"""Reverse-mode differentiation: walks a graph backwards, applying each operator's rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from ohai.errors import UnsupportedError
from ohai.graph import Node, Value
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddN
from ohai.ops.attributes import ActivationType
from ohai.ops.elementwise_gradients import ActivationGrad
from ohai.ops.recurrent import GRU, LSTM
from ohai.ops.slicing import Splitting
from ohai.ops.unary import Rounding
from ohai.support.text import printable, quoted
from ohai.train.derive import rules as rules
from ohai.train.derive.builder import TermBuilder
from ohai.train.derive.registry import RULES, Results
from ohai.train.derive.terms import Term
from ohai.train.roles import GRADIENT_NAME


def fused_activation(node: Node) -> ActivationType:
    if isinstance(node.op, Activation):
        return ActivationType.NO_ACTIVATION
    return getattr(node.op, "activation_type", ActivationType.NO_ACTIVATION)


def varying(builder: TermBuilder, weights: Collection[Value]) -> set[Value]:
    """The weights, and the values that change smoothly with them."""
    found = set(weights)
    for node in builder.graph.nodes:
        is_flat = node.op.ignores_values or isinstance(node.op, Rounding)
        if not is_flat and not found.isdisjoint(node.inputs):
            found.update(y for y in node.outputs if builder.may_be_float(y))
    return found


def backpropagate(
    builder: TermBuilder, start: Term, gradient: Term, weights: Sequence[Value]
) -> dict[Value, Term]:
    """The gradient of each weight that `start` depends on, given that of `start`."""
    needed = varying(builder, weights)
    arriving: dict[Value, list[Term]] = defaultdict(list, {start.value: [gradient]})
    refused: dict[str, list[Node]] = defaultdict(list)
    for node in reversed(builder.graph.ancestors([start.value])):
        if not any(y in arriving and y in needed for y in node.outputs):
            continue
        builder.scope = f"{GRADIENT_NAME}/{node.name}"
        try:
            found = list(_input_gradients(builder, node, arriving, needed))
        except UnsupportedError as error:
            refused[str(error)].append(node)
            # The walk goes on, with stand-ins, so that one error can name every such operator.
            found = [(x, builder.term(x)) for x in node.inputs if x in needed and builder.knows(x)]
        for x, dx in found:
            arriving[x].append(dx)
    if refused:
        listed = ", ".join(_describe(*entry) for entry in reversed(refused.items()))
        raise UnsupportedError(
            f"there is no gradient for {listed}; name only later weights in `trainable`"
        )
    builder.scope = GRADIENT_NAME
    return {weight: _total(arriving[weight]) for weight in weights if weight in arriving}


def _input_gradients(
    builder: TermBuilder, node: Node, arriving: dict[Value, list[Term]], needed: Collection[Value]
) -> Iterator[tuple[Value, Term]]:
    label = printable(getattr(node.op, "custom_type", node.op.primitive))
    rule = RULES.first_for(type(node.op))
    if rule is None:
        raise UnsupportedError(label)
    if not isinstance(node.op, Splitting | LSTM | GRU) and any(
        y in arriving for y in node.outputs[1:]
    ):
        raise UnsupportedError(f"the further outputs of {label}")
    inputs, outputs = ([builder.term(v) for v in values] for values in (node.inputs, node.outputs))
    gradients = [_total(arriving[y]) if y in arriving else None for y in node.outputs]
    results = Results(outputs, gradients)
    if fused_activation(node) == ActivationType.RELU:  # Any other has a node of its own by now.
        gradients[0] = results.dy.apply(
            ActivationGrad(activation_type=ActivationType.RELU), results.y
        )
    given = rule(node.op, results, *inputs)
    by_position = dict(enumerate([given] if isinstance(given, Term) else given))
    for position, x in enumerate(inputs):
        if x.value in needed:
            dx = by_position.get(position)
            if dx is None:
                raise UnsupportedError(f"input {position} of {label}")
            yield x.value, dx.reshape(x.shape)


def _total(terms: Sequence[Term]) -> Term:
    return terms[0].apply(AddN(), *terms[1:]) if len(terms) > 1 else terms[0]


def _describe(label: str, nodes: Sequence[Node]) -> str:
    others = f" and {len(nodes) - 1} more" if len(nodes) > 1 else ""
    return f"{label} (node {quoted(nodes[-1].name)}{others})"
