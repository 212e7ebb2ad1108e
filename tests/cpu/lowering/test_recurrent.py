import numpy as np
import pytest
from helpers.engines import assert_agree, reference, run
from helpers.native_cases import LAYOUTS, Case, Placed, check, constant
from helpers.single_node import normal

from ohai.errors import RunError

# Steps, batch, input width and hidden width.
SIZES = [(1, 1, 1, 1), (2, 3, 5, 7), (3, 1, 8, 8), (9, 7, 4, 17), (4, 40, 9, 70), (5, 2, 3, 4)]


def weights(gates, directions, width, hidden, output=None):
    shapes = (gates * hidden, width), (gates * hidden, output or hidden), (2 * gates * hidden,)
    return [constant(normal(directions, *shape) / hidden**0.5) for shape in shapes]


@pytest.mark.parametrize("directions", [1, 2])
@pytest.mark.parametrize(("kind", "gates", "states"), [("LSTM", 4, 2), ("GRU", 3, 1)])
def test_layers(engine, kind, gates, states, directions):
    for (steps, batch, width, hidden), layout in zip(SIZES, LAYOUTS, strict=True):
        x = Placed(normal(steps, batch, width), layout)
        first = [Placed(normal(directions, batch, hidden, seed=n), layout) for n in range(states)]
        inputs = x, *weights(gates, directions, width, hidden), *first
        check(engine, kind, *inputs, bidirectional=directions == 2, outputs=1 + states)


@pytest.mark.parametrize("directions", [1, 2])
def test_lstm_with_flat_weights(engine, directions):
    flat = constant(normal(directions * 4 * 7 * (5 + 7 + 2), 1, 1) / 3)
    states = [normal(directions, 3, 7, seed=seed) for seed in (1, 2)]
    check(engine, "LSTM", normal(4, 3, 5), *states, flat, bidirectional=directions == 2, outputs=3)


def test_lstm_with_a_projection(engine):
    states, projection = (normal(1, 3, 2), normal(1, 3, 9)), constant(normal(1, 2, 9))
    inputs = normal(4, 3, 5), *weights(4, 1, 5, 9, output=2), *states, projection
    check(engine, "LSTM", *inputs, proj_size=2, outputs=3)


def test_gru_that_resets_after_its_product(engine):
    parameters = [constant(normal(*shape) / 3) for shape in ((27, 5), (27, 9), (27,), (27,))]
    check(engine, "CustomGRU", normal(4, 3, 5), *parameters, normal(3, 9))


def test_weights_that_were_too_large_to_fold(engine, monkeypatch):
    monkeypatch.setattr("ohai.shapes.inference.FOLDING_BUDGET", 0)
    case = Case()
    x, (w, r, bias) = case.place(normal(2, 3, 16)), weights(3, 1, 16, 16)
    width = case("Gather", case("Shape", x), [2], 0)
    w = case("Reshape", w, case("Concat", [1, 48], width))
    graph = case.returning(case("GRU", x, w, r, bias, normal(1, 3, 16)))
    assert_agree(run(engine.executor(graph), case.arrays), reference(graph, case.arrays))


@pytest.mark.parametrize("directions", [1, 2])
def test_gru_that_resets_after_with_lengths(engine, directions):
    attributes = {"bidirectional": directions == 2, "linear_before_reset": 1}
    for (steps, batch, width, hidden), layout in zip(SIZES, LAYOUTS, strict=True):
        x, first = Placed(normal(steps, batch, width), layout), normal(directions, batch, hidden)
        inputs = x, *weights(3, directions, width, hidden), Placed(first, layout)
        check(engine, "GRU", *inputs, np.arange(batch) % (steps + 1), outputs=2, **attributes)
        check(engine, "GRU", *inputs, np.int32([steps - 1]), **attributes)
    with pytest.raises(RunError, match="length 6 is outside the 5 steps"):
        check(engine, "GRU", *inputs, np.int32([1, 6]), **attributes)
