"""Keras's LSTM, as a loop over time: the primitive does not clip its cell."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.converter.algebra import flow
from ohai.converter.algebra.arithmetic import clip, matmul, sigmoid, tanh
from ohai.converter.algebra.movement import concat, gather, size, split
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.converter.tflite.schema import FusedActivation
from ohai.errors import UnsupportedError

# Among the inputs after the first. Each group has the input, forget, cell and output gates.
_WEIGHTS, _RECURRENT, _BIASES, _STATES = range(4), range(4, 8), range(11, 15), range(17, 19)


@rule("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(node: SourceNode, x: Tensor, *others: Tensor | None) -> Tensor:
    given = {position: tensor for position, tensor in enumerate(others) if tensor is not None}
    is_plain = set(given) == {*_WEIGHTS, *_RECURRENT, *_BIASES, *_STATES}
    if not is_plain or node["diagonal"] or node["activation"] != FusedActivation.TANH:
        raise UnsupportedError(
            "only an LSTM with four gates and tanh is supported, without peepholes, projection or "
            "layer norms"
        )
    x = x if node["time_major"] else x.move(1, 0)
    w, r, bias = (
        concat([given[at] for at in group], 0) for group in (_WEIGHTS, _RECURRENT, _BIASES)
    )
    gates, limit = matmul(x, w.transpose((1, 0))) + bias, node["cell_clip"]

    def body(time: Tensor, states: Sequence[Tensor]) -> flow.Step:
        h, c = states
        summed = gather(gates, time, 0) + matmul(h, r.transpose((1, 0)))
        admit, keep, candidate, show = split(summed, [r.shape[1]] * 4, -1)
        c = sigmoid(keep) * c + sigmoid(admit) * tanh(candidate)
        c = clip(c, -limit, limit) if limit > 0 else c
        h = sigmoid(show) * tanh(c)
        return flow.Step([h, c], [h])

    (y,) = flow.over_time(size(x, 0), [given[at] for at in _STATES], body).items
    return y if node["time_major"] else y.move(0, 1)
