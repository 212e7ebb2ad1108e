"""A model in another process: pickled, or inherited through a fork."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import c_models
from helpers.processes import check_in_child
from helpers.serving import Gate
from numpy.testing import assert_array_equal

import ohai
from ohai.errors import UnsupportedError
from ohai.format.writer import save_model
from ohai.train import Trainer, make_trainable

PICKLES = Path(__file__).parent.parent / "fixtures" / "pickles"
X = np.random.default_rng(0).normal(size=(64, 512)).astype(np.float32)


@pytest.mark.parametrize("origin", ["file", "external weights", "graph"])
def test_a_pickle_needs_no_file_and_keeps_the_settings(origin, tmp_path):
    graph, path = c_models.wide(), tmp_path / "wide.ms"
    save_model(graph, path, external_from=0 if origin == "external weights" else 1 << 30)
    model = ohai.Model(graph if origin == "graph" else path, threads=1)
    expected, pickled = model.predict(X), pickle.dumps(model)
    del model
    for file in tmp_path.iterdir():
        file.unlink()
    copy = pickle.loads(pickled)
    assert (copy.threads, copy.inputs[0].shape) == (1, X.shape)
    assert_array_equal(copy.predict(X), expected)
    assert len(pickled) < 5 << 20


def test_unpickled_models_share_their_weights(tmp_path):
    save_model(c_models.dense(batch=-1), tmp_path / "model.ms")
    pickled = pickle.dumps(ohai.Model(tmp_path / "model.ms"))
    first, second = pickle.loads(pickled), pickle.loads(pickled)
    assert first.graph is second.graph and first.inputs[0].shape == (-1, 4)


def test_a_trainer_is_refused_rather_than_pickled_as_its_network():
    trainer = Trainer(make_trainable(c_models.dense(with_shares=False), loss="mse"))
    with pytest.raises(UnsupportedError, match="export_bytes"):
        pickle.dumps(trainer)


def test_a_child_runs_a_model_that_a_thread_of_its_parent_is_in():
    model = ohai.Model(c_models.wide(), threads=2)
    expected = model.predict(X)
    gate = model.attach(Gate())

    def run_alone():
        model.detach(gate)
        assert_array_equal(model.predict(X), expected)

    with ThreadPoolExecutor() as thread:
        running = thread.submit(model.predict, X)
        assert gate.reached.wait(60)
        try:
            check_in_child(run_alone)
        finally:
            gate.opened.set()
    np.testing.assert_allclose(running.result(), expected, rtol=1e-5, atol=1e-5)


# Release 0.1 made these pickles and their results. They are never regenerated. The first two are
# one network, with 8-bit weights, an LSTM, a branch and a loop.
@pytest.mark.parametrize("name", ["graph", "file", "graph_int8", "graph_dynamic"])
def test_a_pickle_of_the_first_release_opens_and_runs(name):
    """The int8 scores are MindSpore Lite 2.0.0's, and the other values the first release's."""
    values = np.load(PICKLES / "values.npz")
    model = pickle.loads((PICKLES / f"{name}.pickle").read_bytes())
    assert model.context == ohai.Context(threads=1, cores=(0,))
    assert model.inputs[0].shape == values["image"].shape
    results = model.run([values[info.name] for info in model.inputs])
    for info, result in zip(model.outputs, results, strict=True):
        np.testing.assert_allclose(result, values[f"{name}.{info.name}"], rtol=1e-5, atol=1e-5)
