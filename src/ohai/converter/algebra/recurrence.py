"""A recurrent layer as a loop over time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ohai.converter.algebra import flow
from ohai.converter.algebra.arithmetic import clip, matmul, where
from ohai.converter.algebra.movement import cut, flip, gather, size, split, stack, unsqueeze
from ohai.converter.algebra.tensor import Tensor

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}

Function = Callable[[Tensor], Tensor]
# Multiplies the input, or with True the state, by all the weights of the direction with that index.
Product = Callable[[Tensor, bool, int], Tensor]


class Form(NamedTuple):
    """ONNX's attributes. `functions` holds those of each direction in turn."""

    kind: str
    direction: str
    functions: Sequence[Function]
    clip: float | None = None
    resets_after: bool = False
    couples_gates: bool = False


def as_loops(
    form: Form,
    x: Tensor,
    weights: Sequence[Tensor],
    states: Sequence[Tensor],
    lengths: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    product: Product | None = None,
) -> list[Tensor]:
    """y and the last states, from W, R and the bias, all arranged as ONNX has them.

    An LSTM with a `product` of its own takes only their shapes from W and R.
    """
    w, r, bias = weights
    count = 1 + (form.direction == "bidirectional")
    (width,), share = size(r, 2).ints("the weights' shape"), len(form.functions) // count
    results = []
    for index in range(count):
        input_bias, recurrent_bias = split(
            gather(bias, index, 0), [GATES[form.kind] * width] * 2, 0
        )
        own_peepholes = None if peepholes is None else gather(peepholes, index, 0)
        own_functions = form.functions[index * share : (index + 1) * share]
        recurrent = gather(r, index, 0)
        cell = _Cell(form, recurrent, recurrent_bias, own_peepholes, own_functions, index, product)
        if product is None:
            gates = matmul(x, gather(w, index, 0).transpose((1, 0))) + input_bias
        else:
            gates = product(x, False, index) + input_bias
        first = [gather(state, index, 0) for state in states]
        results.append(
            _scan(cell, gates, first, lengths, index == 1 or form.direction == "reverse")
        )
    outputs, *finals = zip(*results, strict=True)
    return [stack(outputs, 1), *(stack(final, 0) for final in finals)]


class _Cell(NamedTuple):
    """One direction's weights. A step takes the input's share of the gates, and the states."""

    form: Form
    recurrent: Tensor
    bias: Tensor
    peepholes: Tensor | None
    functions: Sequence[Function]
    direction: int
    product: Product | None

    def step(self, gates: Tensor, states: list[Tensor]) -> list[Tensor]:
        if self.form.kind == "GRU":
            return [self._gru(gates, *states)]
        gates = gates + self._product(states[0])
        return self._lstm(gates, states[1]) if len(states) == 2 else [self._gate(0, gates)]

    def _product(self, h: Tensor, start: int = 0, end: int = 4) -> Tensor:
        """The state's share of the gates from `start` to `end`."""
        if self.product is not None:
            return self.product(h, True, self.direction) + self.bias
        width = self.recurrent.shape[1]
        weights, bias = (cut(x, 0, start * width, end * width) for x in (self.recurrent, self.bias))
        return matmul(h, weights.transpose((1, 0))) + bias

    def _gate(self, function: int, x: Tensor) -> Tensor:
        limit = self.form.clip
        return self.functions[function](x if limit is None else clip(x, -limit, limit))

    def _parts(self, x: Tensor, count: int) -> list[Tensor]:
        return split(x, [self.recurrent.shape[1]] * count, -1)

    def _gru(self, gates: Tensor, h: Tensor) -> Tensor:
        resets_after = self.form.resets_after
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
        f = 1 - i if self.form.couples_gates else self._gate(0, f + peep[2] * c if peep else f)
        c = f * c + i * self._gate(1, candidate)
        return [self._gate(0, o + peep[1] * c if peep else o) * self.functions[2](c), c]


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
