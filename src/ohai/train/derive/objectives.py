"""The losses that a model can be given. Each adds the label input and starts the gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ohai.errors import InputError
from ohai.graph import Node, Value, dtypes
from ohai.ops import losses
from ohai.ops.activation import Activation, Clip
from ohai.ops.arithmetic import AddFusion, Maximum, Minimum
from ohai.ops.attributes import ActivationType, ReduceMode, Reduction
from ohai.ops.generation import Size
from ohai.ops.layout import TO_NCHW, Transpose
from ohai.ops.reduction import ReduceFusion
from ohai.ops.reshaping import Reshape, Reshaping
from ohai.ops.shapes import without_axes
from ohai.ops.softmax import LogSoftmax, Softmax
from ohai.ops.unary import Cast, Log, Square
from ohai.support.text import dims, quoted
from ohai.train.derive.builder import TermBuilder
from ohai.train.derive.lengths import Axis, Length
from ohai.train.derive.rules.activation import sigmoid
from ohai.train.derive.terms import Term
from ohai.train.roles import GRADIENT_NAME, LOSS_SCOPE

_GRADIENT_SCOPE = f"{GRADIENT_NAME}/{LOSS_SCOPE}"
_LABEL = "label"
IGNORED_LABEL = -100
# A logit beside which all others count for nothing.
_CERTAIN = 1e30
# The most that a safety margin on a probability may be.
_TINY = 1e-2


class Objective(NamedTuple):
    loss: Term
    start: Term  # Where the backward pass starts,
    gradient: Term  # and the loss's gradient there.


def cross_entropy(builder: TermBuilder, output: Term) -> Objective:
    """Against int32 class numbers. A final softmax is looked through, for the sake of accuracy."""
    head, tail = _ending(builder, output)
    if head and isinstance(head.op, Softmax | LogSoftmax):
        scores = _unlisted(builder, head.inputs[0])
        axis = head.op.resolved_axis(scores.rank)
    else:
        scores, axis = output, _class_axis(output, tail)
    if scores.rank == 0 or scores.type.shape[axis] < 2:
        raise InputError(
            f"output {quoted(output.value.name)} is {dims(output.type.shape)}, and cross-entropy "
            "needs two classes or more; use the loss 'bce' for one"
        )
    builder.scope = LOSS_SCOPE
    shape = without_axes(scores.type.shape, [axis]) or (1,)
    while len(shape) > 1 and shape[-1] == 1:
        shape = shape[:-1]
    order = [*without_axes(tuple(range(scores.rank)), [axis]), axis]
    logits = scores.transpose(order).rows(scores.shape[axis])
    labels = builder.input(_LABEL, shape, dtypes.INT32)
    *operands, scale = _ignoring_labels(logits, labels.reshape((labels.size,)))
    loss = builder.apply(losses.SparseSoftmaxCrossEntropyWithLogits(), *operands) * scale
    builder.scope = _GRADIENT_SCOPE
    gradient = builder.apply(losses.SparseSoftmaxCrossEntropyWithLogits(is_grad=True), *operands)
    return Objective(loss, logits, builder.assume(gradient * scale, logits.shape))


def _ignoring_labels(logits: Term, labels: Term) -> tuple[Term, Term, Term]:
    """The loss's operands, and what turns its mean into that of the rows that count.

    A phone's loss takes only class numbers. So an ignored row is labelled 0 and made certain of
    that class, which gives it a loss and a gradient of exactly 0.
    """
    is_ignored = labels.equals(IGNORED_LABEL)
    ignored = is_ignored.cast(dtypes.FLOAT32)
    certain = (ignored * (2 * _CERTAIN) - _CERTAIN).reshape((labels.size, 1))
    classes = Length(logits.type.shape[1], None, Axis(logits.value, 1))  # A head may grow.
    floor = certain.pad([(0, 0), (0, classes - 1)], -_CERTAIN)
    rows = _count(labels)
    counted = (rows - ignored.sum([0])).apply(Maximum(), 1)
    return logits.apply(Maximum(), floor), labels * (1 - is_ignored), rows / counted


def has_classes(builder: TermBuilder, output: Term) -> bool:
    return (
        output.rank > 0 and output.type.shape[_class_axis(output, _ending(builder, output)[1])] > 1
    )


def binary_cross_entropy(builder: TermBuilder, output: Term) -> Objective:
    """Against targets from 0 to 1. The output is logits, unless a sigmoid or a softmax made it."""
    head, tail = _ending(builder, output)
    squashing = head.op.activation_type if head and isinstance(head.op, Activation) else None
    labels = _targets(builder, output)
    if squashing == ActivationType.HSIGMOID:
        return _of_probabilities(builder, output, labels)
    if head and isinstance(head.op, Softmax):
        return _of_probabilities(builder, _moved(builder, head.outputs[0], tail), labels)
    logits = output
    if head and squashing == ActivationType.SIGMOID:
        logits = _moved(builder, head.inputs[0], tail)
    builder.scope = LOSS_SCOPE
    loss = _mean(logits.apply(losses.SigmoidCrossEntropyWithLogits(), labels))
    builder.scope = _GRADIENT_SCOPE
    return Objective(loss, logits, (sigmoid(logits) - labels) / _count(labels))


def _of_probabilities(builder: TermBuilder, p: Term, labels: Term) -> Objective:
    builder.scope = LOSS_SCOPE
    loss = p.apply(losses.BinaryCrossEntropy(reduction=Reduction.MEAN), labels)
    builder.scope = _GRADIENT_SCOPE
    gradient = p.apply(losses.BinaryCrossEntropyGrad(reduction=Reduction.MEAN), labels, 1.0)
    return Objective(loss, p, gradient)


def mean_squared_error(builder: TermBuilder, output: Term) -> Objective:
    builder.scope = LOSS_SCOPE
    error = output - _targets(builder, output)
    loss = _mean(error.apply(Square()))
    builder.scope = _GRADIENT_SCOPE
    return Objective(loss, output, error * (2 / _count(error)))


LOSSES: dict[str, Callable[[TermBuilder, Term], Objective]] = {
    "cross_entropy": cross_entropy,
    "bce": binary_cross_entropy,
    "mse": mean_squared_error,
}


def _targets(builder: TermBuilder, output: Term) -> Term:
    builder.scope = LOSS_SCOPE
    return builder.input(_LABEL, output.type.shape, dtypes.FLOAT32).checked_reshape(output.shape)


def _mean(x: Term) -> Term:
    x = x if x.rank else x.reshape((1,))  # A phone hangs on an empty list of axes.
    return x.apply(ReduceFusion(mode=ReduceMode.ReduceMean), x.builder.ints(range(x.rank)))


def _count(x: Term) -> Term:
    """Not a constant, which would scale the gradient wrongly after a resize."""
    return x.apply(Size()).cast(dtypes.FLOAT32)


def _ending(builder: TermBuilder, output: Term) -> tuple[Node | None, list[Node]]:
    """The last node that computes anything, and those after it that only move its result.

    Models clip probabilities, add a tiny number to them or take their logarithm, to be safe in a
    loss. So if such nodes follow a softmax or a sigmoid, that is the last one that counts.
    """
    tail: list[Node] = []
    plain = None
    node = builder.graph.producer(output.value)
    while node and (isinstance(node.op, Reshaping | Transpose) or _is_precaution(node)):
        if _is_precaution(node):
            plain = plain or (node, list(tail))
        else:
            tail.insert(0, node)
        node = builder.graph.producer(
            next((v for v in node.inputs if v.data is None), node.inputs[0])
        )
    return (node, tail) if plain is None or _gives_probabilities(node) else plain


def _is_precaution(node: Node) -> bool:
    if isinstance(node.op, AddFusion | Maximum | Minimum):
        numbers = [v.data.item() for v in node.inputs if v.data is not None and v.data.size == 1]
        return len(numbers) == 1 and min(abs(numbers[0]), abs(1 - numbers[0])) <= _TINY
    if isinstance(node.op, Activation):
        return node.op.bounds is not None
    return isinstance(node.op, Clip | Log | Cast)


def _gives_probabilities(node: Node | None) -> bool:
    if node and isinstance(node.op, Activation):
        return node.op.activation_type == ActivationType.SIGMOID
    return node is not None and isinstance(node.op, Softmax | LogSoftmax)


def _permutation(node: Node, builder: TermBuilder) -> tuple[int, ...] | None:
    if not isinstance(node.op, Transpose):
        return None
    return node.op.arrangement(*(builder.term(value).type for value in node.inputs))[1]


def _moved(builder: TermBuilder, value: Value, tail: list[Node]) -> Term:
    """An earlier value, arranged as the output is."""
    x = _unlisted(builder, value)
    builder.scope = LOSS_SCOPE
    for node in tail:
        x = _moved_like(node, x)
    return x


def _moved_like(node: Node, x: Term) -> Term:
    permutation = _permutation(node, x.builder)
    if permutation is None:
        return x.reshape(x.builder.term(node.outputs[0]).shape)
    return x.transpose(permutation)


def _class_axis(output: Term, tail: list[Node]) -> int:
    """The last axis longer than 1, or the channels of an image that was turned to NCHW."""
    if tail and _permutation(tail[-1], output.builder) == TO_NCHW:
        return 1
    longer = [axis for axis in range(1, output.rank) if output.type.shape[axis] > 1]
    return longer[-1] if longer else output.rank - 1


def _unlisted(builder: TermBuilder, value: Value) -> Term:
    """What a loss reads counts as an output of the network, unless a gradient node made it."""
    builder.scope = _GRADIENT_SCOPE
    term = builder.term(value)
    if not term.rank:
        return term.checked_reshape(())
    return builder.assume(term.apply(Reshape(), builder.ints([0] * term.rank)), term.shape)
