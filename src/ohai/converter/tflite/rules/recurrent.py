"""Keras's LSTM, as a loop over time: the primitive does not clip its cell."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ohai.converter.algebra import flow
from ohai.converter.algebra.arithmetic import clip, matmul, sigmoid, tanh
from ohai.converter.algebra.grids import dequantized
from ohai.converter.algebra.movement import concat, gather, size, split
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.converter.tflite.schema import FusedActivation
from ohai.errors import UnsupportedError

# Positions among the inputs. Each group has the input, forget, cell and output gates.
_WEIGHTS, _RECURRENT, _BIASES, _STATES = range(1, 5), range(5, 9), range(12, 16), range(18, 20)


@rule("UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(node: SourceNode, x: Tensor, *others: Tensor | None) -> Tensor:
    given = {position: tensor for position, tensor in enumerate(others, 1) if tensor is not None}
    is_plain = set(given) == {*_WEIGHTS, *_RECURRENT, *_BIASES, *_STATES}
    if not is_plain or node["diagonal"] or node["activation"] != FusedActivation.TANH:
        raise UnsupportedError(
            "only an LSTM with four gates and tanh is supported, without peepholes, projection or "
            "layer norms"
        )
    x = x if node["time_major"] else x.move(1, 0)
    bias, limit = concat([given[at] for at in _BIASES], 0), node["cell_clip"]
    gates, recurrent = _product(node, _WEIGHTS, given)(x) + bias, _product(node, _RECURRENT, given)

    def body(time: Tensor, states: Sequence[Tensor]) -> flow.Step:
        h, c = states
        summed = gather(gates, time, 0) + recurrent(h)
        admit, keep, candidate, show = split(summed, [h.shape[1]] * 4, -1)
        c = sigmoid(keep) * c + sigmoid(admit) * tanh(candidate)
        c = clip(c, -limit, limit) if limit > 0 else c
        h = sigmoid(show) * tanh(c)
        return flow.Step([h, c], [h])

    (y,) = flow.over_time(size(x, 0), [given[at] for at in _STATES], body).items
    return y if node["time_major"] else y.move(0, 1)


def _product(
    node: SourceNode, positions: range, given: Mapping[int, Tensor]
) -> Callable[[Tensor], Tensor]:
    """By the four gates' weights at once. Integers are joined as such, so that they stay small."""
    stored = [node.inputs[at] for at in positions]
    grids = [t.grid for t in stored if t and t.grid and t.data is not None and not t.grid.axis]
    if len(grids) < len(stored):
        weights = concat([given[at] for at in positions], 0)
        return lambda x: matmul(x, weights.transpose((1, 0)))
    q, rows = concat(list(map(node.stored, positions)), 0), given[positions[0]].shape[0]
    grid = grids[0]._replace(
        scale=np.concatenate([np.resize(each.scale, rows) for each in grids]),
        zero_point=np.concatenate([np.resize(each.zero_point, rows) for each in grids]),
    )
    return lambda x: matmul(x, dequantized(q, grid).transpose((1, 0)))
