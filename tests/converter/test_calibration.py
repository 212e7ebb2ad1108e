import numpy as np
import pytest

from ohai.converter.calibration import calibrate
from ohai.errors import ConfigError, InputError
from ohai.graph import Graph
from ohai.ops.registry import create


def unary(primitive):
    graph = Graph()
    graph.outputs = [graph.add(create(primitive, {}), graph.input("x", (-1,)))]
    return graph


def test_max_min_spans_samples_of_any_shape():
    graph = unary("Neg")
    ranges = calibrate(graph, iter([[[1.0, -2.0]], [[5.0]], [[]]]))
    assert ranges == {graph.inputs[0]: (-2, 5), graph.outputs[0]: (-5, 2)}


def test_a_tensor_that_is_ever_not_finite_gets_no_range():
    graph = unary("Log")
    for first in (0.0, -1.0):
        assert list(calibrate(graph, [[[first]], [[1.0]]])) == graph.inputs


@pytest.mark.parametrize("method", ["kl", "REMOVAL_OUTLIER"])
def test_clipping_drops_an_outlier_and_keeps_the_bulk(method):
    graph = unary("Abs")
    (inner,) = graph.outputs
    graph.outputs = [graph.add(create("Neg", {}), inner)]
    bulk = np.random.default_rng(0).standard_normal(50_000, np.float32)
    ranges = calibrate(graph, iter([[bulk], [[40.0]]]), method)
    for value in (*graph.inputs, inner):
        assert 3 < ranges[value][1] < 10
    assert ranges[graph.outputs[0]][0] == -40  # Of an output, the extremes are what callers want.
    assert ranges[graph.inputs[0]][0] < -3


@pytest.mark.parametrize("method", ["kl", "removal_outlier"])
@pytest.mark.parametrize("values", [np.linspace(-3, 3, 9999), np.zeros(9), np.full(9, 2.0)])
def test_clipping_keeps_a_range_without_outliers(method, values):
    graph = unary("Neg")
    found = calibrate(graph, [[values]], method)[graph.inputs[0]]
    assert found == pytest.approx((values.min(), values.max()), rel=0.01)


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "at least one sample"),
        ([[[1.0]], [[1.0], [2.0]]], "sample 2: it has 2 arrays"),
        ([[[np.nan]]], "sample 1: input 'x' holds NaN"),
    ],
)
def test_bad_samples(samples, message):
    with pytest.raises(InputError, match=message):
        calibrate(unary("Neg"), samples)


def test_an_unknown_method_lists_the_known_ones():
    with pytest.raises(ConfigError, match="max_min, kl, removal_outlier"):
        calibrate(unary("Neg"), [[[1.0]]], "entropy")
