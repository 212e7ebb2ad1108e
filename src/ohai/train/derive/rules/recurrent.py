"""Gradients of the recurrent layers."""

from __future__ import annotations

from ohai.errors import UnsupportedError
from ohai.ops.recurrent import GRU, LSTM
from ohai.ops.recurrent_gradients import (
    GRUGrad,
    LSTMGrad,
    LSTMGradData,
    LSTMGradWeight,
    flat_places,
)
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(LSTM)
def _lstm(op: LSTM, out: Results, x: Term, *others: Term) -> Gradients:
    """As MindSpore writes it. Any LSTM that has a gradient is in MindIR's form by now."""
    if len(out.values) < 5 or op.proj_size or op.zoneout_cell or op.zoneout_hidden:
        raise UnsupportedError("LSTM with a projection or zoneout")
    (h, c, flat), (y, last_h, last_c, reserve, state) = others, out.values
    attributes = {name: getattr(op, name) for name in LSTMGradData.attribute_names}
    arriving = [out.gradient(index) for index in range(3)]
    sizes = op.sizes([term.type for term in (x, *others)])
    if len(flat_places(sizes, flat.type.size, 0).biases) == 1:  # The pair knows none or two.
        inputs = [x, *others, y, last_h, last_c, *arriving, reserve]
        return x.builder.apply_many(LSTMGrad(**attributes), inputs, 4)
    inputs = [y, *arriving, flat, h, c, reserve, state]
    dx, dh, dc = x.builder.apply_many(LSTMGradData(**attributes), inputs, 3)
    # Its last input is not read. With dh there, it runs after the half that prepares the reserve.
    return dx, dh, dc, x.apply(LSTMGradWeight(**attributes), h, y, reserve, dh)


@gradient_of(GRU)
def _gru(op: GRU, out: Results, *inputs: Term) -> Gradients:
    operands = [*inputs[:5], out.gradient(0), out.gradient(1), out.y, *inputs[5:]]
    return out.y.builder.apply_many(GRUGrad.of(op), operands, 5)
