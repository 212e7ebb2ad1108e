"""LSTM and GRU layers."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.format.onnx.builder import (
    OnnxBuilder,
    OnnxTensor,
    Results,
    Source,
    Untranslatable,
    int64s,
)
from ohai.format.onnx.registry import FLOATS, rule
from ohai.graph import Shape, TensorType
from ohai.ops.recurrent import GRU, LSTM, CustomGRU


@rule(LSTM, types=FLOATS)
def lstm(b: OnnxBuilder, op: LSTM, results: Results, *inputs: OnnxTensor) -> list[Source]:
    is_flat = op.is_flat(len(inputs))
    if op.zoneout_cell or op.zoneout_hidden or len(inputs) == 7 or (is_flat and op.proj_size > 0):
        raise Untranslatable("ONNX's LSTM has neither zoneout nor a projection")
    x, (h, c) = inputs[0], (inputs[position] for position in op.state_positions(len(inputs)))
    weights = _rearranged(op, inputs, (3,)) if is_flat else _as_stored(b, *inputs[1:4])
    y, *states = b.multi("LSTM", 3, x, *weights, None, h, c, **_layer(c))
    return [b.reshape(b.transpose(y, (0, 2, 1, 3)), (0, 0, -1)) if is_flat else y, *states]


@rule(GRU, types=FLOATS)
def gru(
    b: OnnxBuilder, op: GRU, results: Results, x: OnnxTensor, *others: OnnxTensor
) -> list[Source]:
    w, r, bias, h, *lengths = others
    if lengths and (lengths[0].values != x.size(0)).any():
        raise Untranslatable("its sequences must all be of full length")
    attributes = _layer(h) | {"linear_before_reset": int(op.reset_after)}
    return list(b.multi("GRU", 2, x, *_as_stored(b, w, r, bias), None, h, **attributes))


@rule(CustomGRU, types=FLOATS)
def pytorch_gru(b: OnnxBuilder, op: CustomGRU, results: Results, *inputs: OnnxTensor) -> Source:
    hidden = inputs[2].size(1)
    h = b.reshape(inputs[5], (1, -1, hidden))
    weights = _rearranged(op, inputs, (1, 2, 3, 4))
    y = b.op("GRU", inputs[0], *weights, None, h, hidden_size=hidden, linear_before_reset=1)
    return b.op("Squeeze", y, int64s([1]))


def _layer(state: OnnxTensor) -> dict[str, object]:
    direction = "bidirectional" if state.size(0) == 2 else "forward"
    return {"direction": direction, "hidden_size": state.size(2)}


def _as_stored(b: OnnxBuilder, w: OnnxTensor, r: OnnxTensor, bias: OnnxTensor) -> list[Source]:
    return [w, r, b.reshape(bias, (w.size(0), -1))]


def _rearranged(op: LSTM | CustomGRU, inputs: Sequence[OnnxTensor], stored: Shape) -> list[Source]:
    """W, R and the bias, from the constants at the positions `stored`."""
    arrays = [
        x.values if index in stored else TensorType(x.dtype, tuple(map(abs, x.dims))).placeholder()
        for index, x in enumerate(inputs)
    ]
    weights = op.weights(arrays)
    bias = np.concatenate([weights.input_bias, weights.recurrent_bias], 1)
    return [weights.input, weights.recurrent, bias]
