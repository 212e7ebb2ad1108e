"""A checkpoint or a snapshot goes on as if training had never stopped."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import networks
from helpers.networks import assert_same_weights, batch_for, weights_of

from ohai.errors import InputError, ModelError
from ohai.format.reader import read_model
from ohai.train import Trainer, make_trainable

FIXTURES = Path(__file__).parent.parent / "fixtures" / "exports"
DROPPING = make_trainable(networks.dropping())
FIRST_RELEASE_LOSSES = {
    "cnn": [3.942618, 2.379574, 2.301204, 1.636427],
    "encoder": [0.512748, 2.255013, 1.09125, 1.718621],
}


def losses(trainer, count):
    return [trainer.step(*batch_for(trainer, seed)) for seed in range(count)]


def restarted(trainer):
    return Trainer(trainer.export_bytes(inference_only=False), threads=1)


@pytest.mark.parametrize("sets_it_again", [False, True])
@pytest.mark.parametrize("taken", [0, 3, 5])
@pytest.mark.parametrize("settings", [(1,), (3,), (3, 0.02, 0.4)])
def test_resuming_with_dropout_and_within_a_virtual_batch(settings, taken, sets_it_again):
    whole = Trainer(DROPPING, threads=1)
    whole.set_virtual_batch(*settings)
    losses(whole, taken)
    resumed = restarted(restarted(whole))
    if sets_it_again:
        resumed.set_virtual_batch(*settings)
    resumed.training = True
    assert losses(resumed, 5) == losses(whole, 5)
    assert_same_weights(resumed, weights_of(whole))


def test_the_rate_is_divided_once_however_often_training_resumes():
    trainer = Trainer(make_trainable(networks.mlp(), learning_rate=0.5))
    for _ in range(3):
        trainer = restarted(trainer)
        trainer.set_virtual_batch(8)
        assert trainer.learning_rate == 0.5 / 8
    stored = read_model(trainer.export_bytes(inference_only=False)).graph.values()
    assert [value.data for value in stored if value.name == "learning_rate"] == [0.5]  # For phones.
    trainer.set_virtual_batch(1)
    assert trainer.learning_rate == 0.5


def test_a_damaged_virtual_batch_is_refused():
    trainer = Trainer(DROPPING)
    trainer.set_virtual_batch(2)
    graph = read_model(trainer.export_bytes(inference_only=False)).graph
    next(v for v in graph.values() if v.name == "virtual_batch.sum.0").data = np.float32([0])
    with pytest.raises(ModelError, match=r"sum\.0' is missing or damaged"):
        Trainer(graph)


def test_an_empty_learning_rate_is_refused():
    graph = read_model(DROPPING).graph
    next(v for v in graph.values() if v.name == "learning_rate").data = np.float32([])
    with pytest.raises(ModelError, match="learning rate is an empty tensor"):
        Trainer(graph)


def test_a_seed_decides_the_masks():
    runs = [losses(Trainer(DROPPING, seed=seed), 3) for seed in (1, 1, 2, None, None)]
    assert runs[0] == runs[1]
    assert len(set(map(tuple, runs))) == 4
    data = batch_for(Trainer(DROPPING))
    assert Trainer(DROPPING).fit(*data, seed=3) == Trainer(DROPPING).fit(*data, seed=3)
    with pytest.raises(InputError, match="seed"):
        Trainer(DROPPING, seed=-1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_children_draw_their_own_masks():
    trainer, (reader, writer) = Trainer(DROPPING, threads=1, seed=0), os.pipe()
    losses(trainer, 1)
    for _ in range(2):
        if (child := os.fork()) == 0:
            try:
                os.write(writer, np.float64(losses(trainer, 1)).tobytes())
            finally:
                os._exit(0)
        os.waitpid(child, 0)
    os.close(writer)
    with open(reader, "rb") as results:
        assert len({*np.frombuffer(results.read()), *losses(trainer, 1)}) == 3


@pytest.mark.parametrize("multiplier", [1, 2])
def test_a_snapshot_is_a_rollback(multiplier):
    graph = read_model(DROPPING).graph
    for value in graph.values():
        if value.name.endswith("_power"):  # As MindSpore's own files have them.
            value.data, value.type = value.data.reshape(()), value.type.with_shape(())
    trainer = Trainer(graph)
    trainer.set_virtual_batch(multiplier)
    losses(trainer, 2)
    snapshot, expected = weights_of(trainer), losses(trainer, 5)
    assert snapshot["beta1_power"].shape == ()
    trainer.update_weights(snapshot)
    assert losses(trainer, 5) == expected


@pytest.mark.parametrize("network", ["cnn", "encoder"])
def test_a_checkpoint_of_the_first_release_goes_on_as_it_did_there(network):
    """Each was saved after three steps of Adam, and is never regenerated."""
    trainer = Trainer(FIXTURES / f"{network}_checkpoint.ms", threads=1)
    np.testing.assert_allclose(losses(trainer, 4), FIRST_RELEASE_LOSSES[network], 1e-4)
