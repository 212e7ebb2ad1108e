import math

import numpy as np
import pytest
from helpers.single_node import (
    check_refused,
    normal,
    run,
    table,
)

import ohai
from ohai.errors import ShapeError
from ohai.graph import Graph
from ohai.ops.random import RandomNormal, RandomStandardNormal, UniformReal

SHAPE = [100, 200]
DISTRIBUTIONS = {
    "uniform": (UniformReal(seed=1, seed2=-2), SHAPE, 0.5, math.sqrt(1 / 12)),
    "standard normal": (RandomStandardNormal(seed2=3), SHAPE, 0, 1),
    "normal": (RandomNormal(seed=0.5, mean=3, scale=2), normal(*SHAPE), 3, 2),
}


@table(("op", "given", "mean", "deviation"), DISTRIBUTIONS)
def test_a_seed_fixes_a_sample_of_the_distribution(op, given, mean, deviation):
    sample = run(op, given)
    assert (sample.dtype, list(sample.shape)) == (np.float32, SHAPE)
    assert sample.mean() == pytest.approx(mean, abs=deviation / 30)
    assert sample.std() == pytest.approx(deviation, rel=0.03)
    np.testing.assert_array_equal(run(op, given), sample)
    assert not np.array_equal(run(op.replace(seed=9), given), sample)


def test_without_a_seed_each_run_differs():
    graph = Graph()
    graph.outputs = [graph.add(UniformReal(), graph.constant([64], "int32"))]
    model = ohai.Model(graph)
    (first,), (second,) = model.predict(), model.predict()
    assert not np.array_equal(first, second)
    assert 0 <= first.min() <= first.max() < 1


def test_a_negative_size_is_refused():
    check_refused(UniformReal(), [[-1]], ShapeError, "[-1] has a negative size")
