"""Random ONNX graphs against ONNX Runtime: converted, resized, and exported again.

`OHAI_RANDOM_MODELS=5000` makes it a long run.
"""

import os

import numpy as np
import pytest
from helpers.onnx_sources import reference, to_nhwc
from helpers.random_onnx import random_net, run

import ohai
from ohai.errors import UnsupportedError
from ohai.format.onnx import export_onnx

COUNT = int(os.environ.get("OHAI_RANDOM_MODELS", "120"))
OTHER_SHAPES = 4


def assert_close(got, expected):
    assert got.shape == expected.shape
    peak = max(1, np.abs(expected).max())
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=2e-4 * peak)


def resized(rng, model, first):
    """Inputs of other shapes that the source takes, with its results."""
    for _ in range(OTHER_SHAPES):
        shape = np.where(rng.random(first.ndim) < 0.4, rng.integers(1, 12, first.ndim), first.shape)
        x = rng.standard_normal(shape).astype(np.float32)
        if (y := run(model, x)) is not None:
            yield x, y


def exported_if_possible(graph):
    """ONNX gets no control flow, and some operators only at fixed sizes."""
    try:
        return reference(export_onnx(graph))
    except UnsupportedError:
        return None


@pytest.mark.parametrize("seed", range(COUNT))
def test_right_at_every_size_that_it_accepts(seed):
    rng = np.random.default_rng(seed)
    model, first = random_net(rng, depth=int(rng.integers(1, 6)))
    samples = [(first, run(model, first)), *resized(rng, model, first)]
    is_open = rng.random(first.ndim) < rng.choice([0, 0, 0.5, 1])
    layout = rng.choice(["NCHW", "NHWC"])
    arranged = to_nhwc if layout == "NHWC" else np.asarray
    shapes = {"x": np.where(is_open, -1, first.shape).tolist()}
    conversion = ohai.convert(model, None, layout, input_shapes=shapes, warn=[].append)
    converted = ohai.Model(conversion.to_bytes(), threads=1)
    exported = exported_if_possible(converted.graph)
    for x, expected in samples:
        is_promised = (is_open | np.equal(x.shape, first.shape)).all()
        try:
            (got,) = converted.predict(arranged(x))
        except ohai.Error as error:
            if is_promised or "convert with -1" not in str(error):
                raise
            continue
        assert_close(got, expected)
        if exported and is_promised:
            assert_close(exported.run(None, {"x": np.ascontiguousarray(arranged(x))})[0], expected)


def test_most_models_are_exported():
    models = (random_net(np.random.default_rng(seed), depth=2)[0] for seed in range(20))
    graphs = [ohai.convert(model, warn=[].append).graph for model in models]
    assert sum(exported_if_possible(graph) is not None for graph in graphs) >= 16
