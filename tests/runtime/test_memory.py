"""The two blocks of a model: their sizes, sharing them, and supplying them."""

import cProfile
import pstats
import sys

import numpy as np
import pytest
from helpers import c_models
from helpers.c_programs import ROOT, run
from helpers.serving import scaling
from numpy.testing import assert_array_equal

import ohai
from ohai.errors import InputError
from ohai.format.writer import write_model
from ohai.train import Trainer, make_trainable

DIGITS = ROOT / "examples" / "digits" / "digits.ms"
X = np.random.default_rng(0).normal(size=(1, 512)).astype(np.float32)

MEASURE = """
import sys, numpy as np, ohai
from helpers.processes import resident_bytes

def built(path, shape):
    model = ohai.Model(path, 1)
    model.predict(np.ones(shape, np.float32))
    return model

warm = built(sys.argv[2], (1, 8, 8, 1))
sizes, models = [resident_bytes()], []
for _ in range(8):
    models.append(built(sys.argv[1], (1, 512)))
    sizes.append(resident_bytes())
print(sizes[1] - sizes[0], sizes[8] - sizes[0], ohai.memory_needs(sys.argv[1], 1).total)
"""


@pytest.fixture(scope="module")
def wide():
    return write_model(c_models.wide())


def test_the_query_is_what_a_process_grows_by_and_instances_share_it(tmp_path):
    (tmp_path / "deep.ms").write_bytes(write_model(c_models.wide(layers=32)))
    done = run(sys.executable, "-c", MEASURE, tmp_path / "deep.ms", DIGITS, cwd=ROOT / "tests")
    one, eight, queried = map(int, done.stdout.split())
    assert one == pytest.approx(queried, rel=0.1)
    assert eight <= 2 * one


@pytest.mark.parametrize("batch", [1, 50])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_query_suits_the_blocks_at_any_shape(batch, threads):
    shape = (batch, 8, 8, 1)
    needs = ohai.memory_needs(DIGITS, threads, shapes=[shape])
    model = ohai.Model(DIGITS, threads, weights=bytearray(needs.weights))
    model.resize([shape])
    assert model.memory == needs


def test_a_query_needs_known_shapes():
    with pytest.raises(InputError, match=r"'features' has the shape \[-1,4\]"):
        ohai.memory_needs(c_models.dense(batch=-1))


def test_a_query_says_when_the_data_decides_the_rest(capfd):
    ohai.memory_needs(c_models.dense())
    assert capfd.readouterr().err == ""
    ohai.memory_needs(c_models.unique())
    assert "from node 'Unique-op0' (Unique) on" in capfd.readouterr().err


@pytest.mark.parametrize("offset", [0, 1, 33])
def test_weights_are_packed_into_the_callers_block(wide, offset):
    block = np.zeros(offset + ohai.memory_needs(wide).weights, np.uint8)[offset:]
    plain, lent, twin = (ohai.Model(wide, weights=given) for given in (None, block, block))
    expected = plain.predict(X)
    assert_array_equal(lent.predict(X), expected)
    block[:] = 0
    assert not lent.predict(X)[0].any() and not twin.predict(X)[0].any()
    assert_array_equal(plain.predict(X), expected)


def test_a_small_block_is_refused_with_both_sizes(wide):
    needed = ohai.memory_needs(wide).weights
    block = np.zeros(needed, np.uint8)
    with pytest.raises(InputError, match=f"{needed - 1} bytes, and the model needs {needed}") as _:
        ohai.Model(wide, weights=block[:-1])
    assert ohai.Model(wide, weights=block).memory.weights == needed


def test_a_block_serves_one_model_at_a_time(wide):
    block = bytearray(ohai.memory_needs(wide).weights)
    first = ohai.Model(wide, weights=block)
    with pytest.raises(InputError, match="another model's weights"):
        ohai.Model(DIGITS, weights=memoryview(block)[64:])
    del first
    ohai.Model(DIGITS, weights=block)


@pytest.mark.parametrize("block", [bytes(1 << 20), np.zeros((999, 999))[:, ::2], 1 << 20], ids=type)
def test_a_block_must_be_writable_memory(block):
    with pytest.raises(InputError, match="a weight block must be"):
        ohai.Model(DIGITS, weights=block)


def test_two_models_take_turns_in_one_workspace(wide):
    models, inputs = [ohai.Model(wide), ohai.Model(DIGITS)], [X, X[:, :64].reshape(1, 8, 8, 1)]
    expected = [model.predict(x) for model, x in zip(models, inputs, strict=True)]
    workspace = np.empty(max(model.workspace_size for model in models), np.uint8)
    for model in models:
        model.set_workspace(workspace)
    for index in 0, 1, 0, 1:
        workspace[:] = 0xFF
        assert_array_equal(models[index].predict(inputs[index]), expected[index])
        assert (workspace != 0xFF).any()


def test_training_instances_keep_their_weights_to_themselves():
    content = make_trainable(c_models.dense(with_shares=False), loss="mse")
    trained, other = Trainer(content), Trainer(content)
    features, targets = np.ones((1, 4)), np.zeros((1, 3))
    before = other.evaluate(features)
    trained.step(features, targets)
    assert_array_equal(other.evaluate(features), before)
    assert not np.array_equal(trained.evaluate(features), before)


def failure_of_a_dropped_model(content, block):
    model = ohai.Model(content, weights=block)
    with pytest.raises(ohai.Error) as caught:
        model.predict(X[:, :7])
    return caught.value


@pytest.mark.parametrize("layers", [4, 2], ids=["the same model", "another"])
def test_a_block_is_packed_again_although_an_exception_keeps_its_last_model(wide, layers):
    block = np.zeros(ohai.memory_needs(wide).weights, np.uint8)
    kept = failure_of_a_dropped_model(wide, block)
    block[-100_000:] = 0
    content = write_model(c_models.wide(layers))
    first, twin = (ohai.Model(content, weights=block) for _ in range(2))
    assert_array_equal(first.predict(X), ohai.Model(content).predict(X))
    assert first.graph is twin.graph and kept.__traceback__


def calls_to_build(content):
    profile = cProfile.Profile()
    model = profile.runcall(ohai.Model, content, 1)
    return model, pstats.Stats(profile).total_calls


def test_a_build_does_no_more_for_the_live_models_of_its_size():
    contents = [write_model(scaling(factor)) for factor in range(2, 102)]
    assert len(set(map(len, contents))) == 1
    models, calls = zip(*map(calls_to_build, contents), strict=True)
    assert min(calls[-5:]) <= min(calls[2:7]) + 20

    graphs, models = [model.graph for model in models[1:]], models[1:]  # The first one goes.
    assert [ohai.Model(content).graph for content in contents[1:]] == graphs
