"""LSTM, GRU and RNN: one primitive where it means the same, and otherwise a loop over time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ohai.converter.algebra import flow
from ohai.converter.algebra.arithmetic import activation, clip, matmul, where
from ohai.converter.algebra.movement import cut, flip, full, gather, size, split, stack, unsqueeze
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.rules.activation import PLAIN
from ohai.converter.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_USUAL_FUNCTIONS = {
    "RNN": ("Tanh",),
    "GRU": ("Sigmoid", "Tanh"),
    "LSTM": ("Sigmoid", "Tanh", "Tanh"),
}

Function = Callable[[Tensor], Tensor]


class _Cell(NamedTuple):
    """One direction's weights. A step takes the input's share of the gates, and the states."""

    node: SourceNode
    recurrent: Tensor
    bias: Tensor
    peepholes: Tensor | None
    functions: Sequence[Function]

    def step(self, gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        if self.node.op_type == "GRU":
            return [self._gru(gates, *states)]
        gates = gates + self._product(states[0])
        return self._lstm(gates, states[1]) if len(states) == 2 else [self._gate(0, gates)]

    def _product(self, h: Tensor, start: int = 0, end: int = 4) -> Tensor:
        """The state's share of the gates from `start` to `end`."""
        width = self.recurrent.shape[1]
        weights, bias = (cut(x, 0, start * width, end * width) for x in (self.recurrent, self.bias))
        return matmul(h, weights.transpose((1, 0))) + bias

    def _gate(self, function: int, x: Tensor) -> Tensor:
        limit = self.node.get("clip")
        return self.functions[function](x if limit is None else clip(x, -limit, limit))

    def _parts(self, x: Tensor, count: int) -> list[Tensor]:
        return split(x, [self.recurrent.shape[1]] * count, -1)

    def _gru(self, gates: Tensor, h: Tensor) -> Tensor:
        resets_after = self.node.get("linear_before_reset")
        xz, xr, xn = self._parts(gates, 3)
        count = 3 if resets_after else 2
        hz, hr, *hn = self._parts(self._product(h, 0, count), count)
        update, reset = self._gate(0, xz + hz), self._gate(0, xr + hr)
        new = self._gate(1, xn + (reset * hn[0] if hn else self._product(reset * h, 2, 3)))
        return new + update * (h - new)

    def _lstm(self, gates: Tensor, c: Tensor) -> list[Tensor]:
        i, o, f, candidate = self._parts(gates, 4)
        peep = None if self.peepholes is None else self._parts(self.peepholes, 3)
        i = self._gate(0, i + peep[0] * c if peep else i)
        f = 1 - i if self.node["input_forget"] else self._gate(0, f + peep[2] * c if peep else f)
        c = f * c + i * self._gate(1, candidate)
        return [self._gate(0, o + peep[1] * c if peep else o) * self.functions[2](c), c]


@rule(*_GATES)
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
) -> list[Tensor]:
    (count,), (width,) = (size(r, axis).ints("the weights' shape") for axis in (0, 2))
    node.choice("hidden_size", width)
    node.ignore("output_sequence")
    batch_first = node.get("layout")
    x = x.move(0, 1) if batch_first else x
    if bias is None:
        bias = full(node.builder, [count, 2 * _GATES[node.op_type] * width], 0, x.dtype)
    zeros = full(node.builder, [count, size(x, 1), width], 0, x.dtype)
    given = [h, c] if node.op_type == "LSTM" else [h]
    states = [zeros if s is None else s.move(0, 1) if batch_first else s for s in given]
    direction = node.choice("direction", "forward", "reverse", "bidirectional")
    usual = _USUAL_FUNCTIONS[node.op_type] * count
    names = [name.capitalize() for name in node.get("activations", usual)][: len(usual)]
    unusual = [node.get(name) for name in ("clip", "input_forget", "linear_before_reset")]
    is_plain = tuple(names) == usual and not any(unusual) and lengths is peepholes is None
    if is_plain and node.op_type != "RNN":
        y, *states = _primitive(node, x, [w, r, bias], states, direction)
    else:
        functions = [_function(name) for name in names]
        results = []
        for index in range(count):
            input_bias, recurrent_bias = split(
                gather(bias, index, 0), [_GATES[node.op_type] * width] * 2, 0
            )
            share = len(functions) // count
            own_peepholes = None if peepholes is None else gather(peepholes, index, 0)
            own_functions = functions[index * share : (index + 1) * share]
            cell = _Cell(node, gather(r, index, 0), recurrent_bias, own_peepholes, own_functions)
            gates = matmul(x, gather(w, index, 0).transpose((1, 0))) + input_bias
            first = [gather(state, index, 0) for state in states]
            results.append(_scan(cell, gates, first, lengths, index == 1 or direction == "reverse"))
        outputs, *finals = zip(*results, strict=True)
        y, states = stack(outputs, 1), [stack(final, 0) for final in finals]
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
    sizes = {"hidden_size": width, "num_directions": count}
    y, *states = node.builder.emit_many(
        node.op_type,
        [flip(x, 0) if direction == "reverse" else x, *weights, *states],
        results,
        bidirectional=count == 2,
        **(sizes if node.op_type == "LSTM" else {}),
    )
    return [flip(y, 0) if direction == "reverse" else y, *states]


def _scan(
    cell: _Cell, gates: Tensor, states: list[Tensor], lengths: Tensor | None, backward: bool
) -> list[Tensor]:
    """The output at each time, then the last states."""
    steps = size(gates, 0)

    def body(index: Tensor, states: list[Tensor]) -> flow.Step:
        time = steps - 1 - index if backward else index
        new = cell.step(gather(gates, time, 0), states)
        if lengths is None:
            return flow.Step(new, new[:1])
        ended = unsqueeze(lengths <= time, [1])
        kept = [where(ended, old, state) for old, state in zip(states, new, strict=True)]
        return flow.Step(kept, [where(ended, 0, new[0])])

    last = flow.over_time(steps, states, body)
    return [flip(last.items[0], 0) if backward else last.items[0], *last.states]
