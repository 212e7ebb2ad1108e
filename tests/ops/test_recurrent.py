import re

import numpy as np
import pytest
from helpers.layers import assert_close, run_layer
from helpers.single_node import normal, onnx_result

from ohai.errors import Error
from ohai.ops.recurrent import GRU, LSTM, CustomGRU

STEPS, BATCH, INPUT, HIDDEN = 4, 2, 3, 5
X = normal(STEPS, BATCH, INPUT)


def onnx_parameters(gates, directions, output=HIDDEN):
    """W, R, the bias and the initial h."""
    rows = gates * HIDDEN
    w, r = normal(directions, rows, INPUT), normal(directions, rows, output, seed=1)
    return w, r, normal(directions, 2 * rows), normal(directions, BATCH, output, seed=2)


def oracle(op_type, w, r, bias, *states, lengths=STEPS, **attributes):
    lengths = np.full(BATCH, lengths, np.int32)
    attributes |= {"hidden_size": HIDDEN, "direction": ("forward", "bidirectional")[len(w) - 1]}
    return onnx_result(
        op_type, X, w, r, bias, lengths, *states, outputs=1 + len(states), **attributes
    )


def pytorch_gates(array, ours, theirs):
    gates = dict(zip(ours, np.split(array, len(ours), axis=1), strict=True))
    return np.concatenate([gates[name] for name in theirs], axis=1)


def flatten(w, r, biases, projection=()):
    """MindIR's packing of ONNX weights."""
    w, r, *biases = (pytorch_gates(array, "iofc", "ifco") for array in (w, r, *biases))
    if len(biases) == 2:
        parts = [m for pair in zip(w, r, strict=True) for m in pair]
        parts += [*projection, np.concatenate(biases, axis=1)]
    else:
        parts = [w, r, *projection, *biases]
    return np.concatenate([part.ravel() for part in parts]).reshape(-1, 1, 1)


def assert_all_close(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("directions", [1, 2])
def test_lstm_matches_onnxruntime(directions):
    parameters = *onnx_parameters(4, directions), normal(directions, BATCH, HIDDEN)
    results = run_layer(LSTM(bidirectional=directions == 2), X, *parameters, outputs=3)
    assert_all_close(results, oracle("LSTM", *parameters))


@pytest.mark.parametrize("bias_count", [0, 1, 2])
@pytest.mark.parametrize("directions", [1, 2])
def test_flat_lstm_matches_onnxruntime(directions, bias_count):
    w, r, bias, h = onnx_parameters(4, directions)
    c = normal(directions, BATCH, HIDDEN)
    bias[:, bias_count * 4 * HIDDEN :] = 0
    flat = flatten(w, r, np.split(bias, 2, axis=1)[:bias_count])
    results = run_layer(LSTM(bidirectional=directions == 2), X, h, c, flat, outputs=5)
    y, *states = oracle("LSTM", w, r, bias, h, c)
    assert_all_close(results[:3], [y.swapaxes(1, 2).reshape(STEPS, BATCH, -1), *states])


@pytest.mark.parametrize("form", ["onnx", "flat"])
def test_lstm_with_projection_and_zoneout(form):
    w, r, bias, h = onnx_parameters(4, 1, output=2)
    c, projection = normal(1, BATCH, HIDDEN), normal(1, 2, HIDDEN, seed=5)
    op = LSTM(zoneout_cell=0.25, zoneout_hidden=0.5, proj_size=2)
    biases = np.split(bias, 2, axis=1)
    if form == "onnx":
        y, *states = run_layer(op, X, w, r, bias, h, c, projection, outputs=3)
    else:
        y, *states = run_layer(op, X, h, c, flatten(w, r, biases, [projection]), outputs=3)
    for step, x in enumerate(X):
        i, o, f, g = np.split(x @ w[0].T + h @ r[0].T + sum(biases), 4, axis=-1)
        new_c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        new_h = np.tanh(new_c) / (1 + np.exp(-o)) @ projection[0].T
        assert_close(y[step].ravel(), new_h.ravel())
        h, c = 0.5 * h + 0.5 * new_h, 0.25 * c + 0.75 * new_c
    assert_all_close(states, [h, c])


@pytest.mark.parametrize("lengths", [[], [3], [1, 4]])
@pytest.mark.parametrize("directions", [1, 2])
def test_gru_matches_onnxruntime(directions, lengths):
    parameters = onnx_parameters(3, directions)
    given = [np.int32(lengths)] if lengths else []
    results = run_layer(GRU(bidirectional=directions == 2), X, *parameters, *given, outputs=2)
    assert_all_close(results, oracle("GRU", *parameters, lengths=lengths or STEPS))


def test_custom_gru_resets_after_the_product():
    w, r, bias, h = onnx_parameters(3, 1)
    weights = [pytorch_gates(a, "zrn", "rzn")[0] for a in (w, r, *np.split(bias, 2, axis=1))]
    expected, _ = oracle("GRU", w, r, bias, h, linear_before_reset=1)
    assert_close(run_layer(CustomGRU(), X, *weights, h[0]), expected[:, 0])


@pytest.mark.parametrize(("op", "gates", "cell"), [(GRU(), 3, []), (LSTM(), 4, [normal(1, 2, 5)])])
def test_no_steps_leave_the_state(op, gates, cell):
    parameters = onnx_parameters(gates, 1)
    y, h = run_layer(op, X[:0], *parameters, *cell, outputs=2)
    assert y.shape == (0, 1, BATCH, HIDDEN)
    assert np.array_equal(h, parameters[3])


STATE = normal(1, BATCH, HIDDEN)


@pytest.mark.parametrize(
    ("op", "constants", "message"),
    [
        (LSTM(), [STATE], "it has 2 inputs and takes 4, 6 or 7"),
        (LSTM(), [STATE, STATE, normal(7, 1, 1)], "one of [160,180,200] values, not 7"),
        (LSTM(), [*onnx_parameters(3, 1), STATE], "the input weights must be [1,20,3], not [1,15"),
        (LSTM(bidirectional=True), [*onnx_parameters(4, 2), STATE], "initial c must be [2,2,5]"),
        (GRU(), [*onnx_parameters(3, 1)[:3], STATE[:, :1]], "the initial h must be [1,2,5]"),
        (GRU(), [*onnx_parameters(3, 1), np.int32([9])], "length 9 is outside the 4 steps"),
    ],
)
def test_refusal(op, constants, message):
    with pytest.raises(Error, match=re.escape(message)):
        run_layer(op, X, *constants)
