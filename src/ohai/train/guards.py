"""Makes a step fail, before it has written anything, on values that would ruin the weights."""

from __future__ import annotations

import math
from collections import defaultdict

from ohai.graph import Graph, Node, Value, dtypes
from ohai.ops.arithmetic import AddFusion
from ohai.ops.guards import LARGEST_FLOAT, RequireWithin
from ohai.ops.layout import Transpose
from ohai.ops.losses import BinaryCrossEntropy, SigmoidCrossEntropyWithLogits
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reshaping import Reshaping
from ohai.ops.scatter import UnsortedSegmentSum
from ohai.support.text import quoted
from ohai.train import roles

# Adam squares a gradient, or a virtual batch's sum of them, and that must still be a float32.
_LARGEST_GRADIENT = 2.0**48
_UNCHANGED = "the step changed nothing"
_DIVERGED = f"{_UNCHANGED}: lower the learning rate, or scale the data down"


def with_guards(step: Graph) -> Graph:
    """The inputs are checked first, so that they get the blame. The rest follow their producers."""
    after: dict[Node | None, list[Node]] = defaultdict(list)

    def guard(place: Node | None, op: RequireWithin, *inputs: Value) -> None:
        after[place].append(Node(op, inputs, [Value()], roles.BOOKKEEPING))

    for x in step.inputs:
        if x.type and x.type.dtype == dtypes.FLOAT32 and step.is_used(x):
            guard(None, _input_check(step, x), x)
    seen: set[Value] = set()
    for update in roles.updates(step):
        seen.add(update.gradient)
        witness = _witness(step, update.gradient)
        subject = f"the gradient of {quoted(update.weight.name)}"
        bounds = {"low": -_LARGEST_GRADIENT, "high": _LARGEST_GRADIENT}
        op = RequireWithin(subject=subject, advice=_DIVERGED, **bounds)
        guard(step.producer(witness[0]), op, *witness)
    for node in (node for node in step.nodes if node.op.writes and node.inputs):
        target = node.inputs[0]
        is_float = target.type is not None and target.type.dtype == dtypes.FLOAT32
        for value in node.inputs[1:]:
            if is_float and value not in seen and step.producer(value):
                seen.add(value)
                subject = f"the update of {quoted(target.name)}"
                guard(step.producer(value), RequireWithin(subject=subject, advice=_DIVERGED), value)
    nodes = after[None] + [each for node in step.nodes for each in (node, *after[node])]
    return Graph(step.inputs, step.outputs, nodes, step.name)


def _input_check(step: Graph, x: Value) -> RequireWithin:
    subject, readers = f"input {quoted(x.name)}", _readers(step, x)
    if any(map(_is_derived_binary_loss, readers)) and x is step.inputs[-1]:
        advice = f"{_UNCHANGED}: the loss 'bce' takes labels from 0 to 1"
        return RequireWithin(subject=subject, advice=advice, low=0, high=1)
    may_be_mask = all(isinstance(node.op, AddFusion) for node in readers)
    low = -math.inf if may_be_mask else -LARGEST_FLOAT
    return RequireWithin(subject=subject, advice=_UNCHANGED, low=low)


def _readers(step: Graph, x: Value) -> list[Node]:
    """The nodes that compute with the elements of x, wherever those have been moved."""
    found, pending = [], [x]
    while pending:
        value = pending.pop()
        for node in step.users(value):
            if node.op.only_moves:
                pending += node.outputs
            elif not node.op.ignores_values:
                found.append(node)
    return found


def _is_derived_binary_loss(node: Node) -> bool:
    """Other files take any label, as they do on a phone."""
    is_binary = isinstance(node.op, BinaryCrossEntropy | SigmoidCrossEntropyWithLogits)
    return is_binary and roles.is_derived_loss(node)


def _witness(step: Graph, gradient: Value) -> tuple[Value, ...]:
    """What to check in a gradient's stead: it says as much, and is less to read."""
    node = step.producer(gradient)
    while node and isinstance(node.op, Reshaping | Transpose | UnsortedSegmentSum):
        gradient = node.inputs[0]
        node = step.producer(gradient)
    is_product = node and isinstance(node.op, MatMulFusion) and len(node.inputs) == 2
    return (gradient, *node.inputs) if node and is_product else (gradient,)
