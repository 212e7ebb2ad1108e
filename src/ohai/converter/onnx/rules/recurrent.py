"""LSTM, GRU and RNN: one primitive where it means the same, and otherwise a loop over time."""

from __future__ import annotations

import functools

import numpy as np

from ohai.converter.algebra.arithmetic import activation, maximum, minimum
from ohai.converter.algebra.movement import (
    arange,
    concat,
    cut,
    flip,
    full,
    gather,
    size,
    squeeze,
    stack,
    unsqueeze,
)
from ohai.converter.algebra.recurrence import GATES, Form, Function, Product, as_loops
from ohai.converter.algebra.reshaping import merge
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.activation import PLAIN
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.graph import Operator
from ohai.ops.recurrent import GRU, LSTM

_LAST_CELL = 2  # Among an LSTM's outputs.
_SATURATING = 1e6
_USUAL_FUNCTIONS = {
    "RNN": ("Tanh",),
    "GRU": ("Sigmoid", "Tanh"),
    "LSTM": ("Sigmoid", "Tanh", "Tanh"),
}


@rule(*GATES)
def recurrent(
    node: SourceNode,
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    product: Product | None = None,
) -> list[Tensor]:
    (count,), (width,) = (size(r, axis).ints("the weights' shape") for axis in (0, 2))
    node.choice("hidden_size", width)
    node.ignore("output_sequence")
    batch_first = node.get("layout")
    x = x.move(0, 1) if batch_first else x
    if bias is None:
        bias = full(node.builder, [count, 2 * GATES[node.op_type] * width], 0, x.dtype)
    zeros = full(node.builder, [count, size(x, 1), width], 0, x.dtype)
    given = [h, c] if node.op_type == "LSTM" else [h]
    if batch_first:
        given = [None if state is None else state.move(0, 1) for state in given]
    states = [zeros if state is None else state for state in given]
    direction = node.choice("direction", "forward", "reverse", "bidirectional")
    usual = _USUAL_FUNCTIONS[node.op_type] * count
    names = [name.capitalize() for name in node.get("activations", usual)][: len(usual)]
    unusual = [node.get(name) for name in ("clip", "input_forget", "linear_before_reset")]
    is_plain = tuple(names) == usual and not any(unusual) and peepholes is None
    is_plain &= node.op_type != "RNN" and product is None
    if is_plain and lengths is None:
        # The first state's shape follows the batch, as it does in a GRU that becomes a loop.
        node.builder.must_resize |= node.op_type == "GRU" and h is None
        y, *states = _primitive(node, x, [w, r, bias], states, direction)
    elif is_plain and lengths is not None:
        y, *states = _primitive_with_lengths(node, x, [w, r, bias], states, direction, lengths)
    else:
        limit, couples_gates, resets_after = unusual
        functions = [_function(name) for name in names]
        form = Form(
            node.op_type, direction, functions, limit, bool(resets_after), bool(couples_gates)
        )
        y, *states = as_loops(form, x, [w, r, bias], states, lengths, peepholes, product=product)
    return [y.move(2, 0), *(s.move(0, 1) for s in states)] if batch_first else [y, *states]


def _function(name: str) -> Function:
    if name not in PLAIN:
        raise UnsupportedError(f"the activation {name!r} is not supported")
    return functools.partial(activation, kind=PLAIN[name])


def _primitive(
    node: SourceNode, x: Tensor, weights: list[Tensor], states: list[Tensor], direction: str
) -> list[Tensor]:
    count, _, width = weights[1].shape
    state = (count, x.shape[1], width)
    results = [(x.dtype, (x.shape[0], *state)), *[(x.dtype, state)] * len(states)]
    op: Operator = GRU(bidirectional=count == 2)
    if node.op_type == "LSTM":
        op = LSTM(bidirectional=count == 2, hidden_size=width, num_directions=count)
    inputs = [flip(x, 0) if direction == "reverse" else x, *weights, *states]
    y, *states = node.builder.emit_many(op, inputs, results)
    return [flip(y, 0) if direction == "reverse" else y, *states]


def _primitive_with_lengths(
    node: SourceNode,
    x: Tensor,
    weights: list[Tensor],
    states: list[Tensor],
    direction: str,
    lengths: Tensor,
) -> list[Tensor]:
    """Each direction runs on past its end, repeating a step, and what it gives there is dropped."""
    times = unsqueeze(arange(0, size(x, 0)), [1])
    last = unsqueeze(minimum(lengths, size(x, 0)), [0]) - 1
    is_running, has_run = (unsqueeze((last >= t).cast(x.dtype), [2]) for t in (times, 0))
    results = []
    for index in range(weights[1].shape[0]):
        is_backward = index == 1 or direction == "reverse"
        own, first = ([cut(t, 0, index, index + 1) for t in group] for group in (weights, states))
        given = _at(x, last - times if is_backward else minimum(times, last))
        if _LAST_CELL in node.wanted:
            given, own[0] = _holding_the_cell(given, own[0], 1 - is_running)
        y, _, *cell = _primitive(node, given, own, first, "forward")
        y = squeeze(y, [1])
        h = _at(y, last) * has_run + first[0] * (1 - has_run)
        results.append([(_at(y, last - times) if is_backward else y) * is_running, h, *cell])
    outputs, *finals = zip(*results, strict=True)
    return [stack(outputs, 1), *(concat(final, 0) for final in finals)]


def _at(sequences: Tensor, times: Tensor) -> Tensor:
    """Each sample's steps at its own column of `times`. A negative time counts as 0."""
    batch = size(sequences, 1)
    return gather(merge(sequences, 2, 1), maximum(times, 0) * batch + arange(0, batch), 0)


def _holding_the_cell(x: Tensor, w: Tensor, has_ended: Tensor) -> tuple[Tensor, Tensor]:
    """One more feature, which shuts the input gate and opens the forget gate after the end."""
    signs = np.repeat(np.array([-1, 0, 1, 0], w.dtype), w.shape[1] // 4)
    column = w.builder.constant(signs.reshape(1, -1, 1))
    return concat([x, has_ended * _SATURATING], 2), concat([w, column], 2)
