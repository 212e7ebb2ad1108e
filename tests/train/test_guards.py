"""Values that would ruin the weights make a step fail, and change nothing."""

import numpy as np
import pytest
from helpers import engines, networks
from helpers.networks import assert_same_weights, batch_for, dense, ending, weights_of

from ohai.errors import RunError
from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion
from ohai.ops.softmax import Softmax
from ohai.ops.unary import Log
from ohai.train import Trainer, make_trainable


def assert_refused_without_trace(content, spoil, message, multiplier=1):
    disturbed, calm = Trainer(content, seed=0), Trainer(content, seed=0)
    for trainer in disturbed, calm:
        trainer.set_virtual_batch(multiplier)
        trainer.step(*batch_for(calm))
    batch = batch_for(calm, 1)
    spoil(*batch)
    with pytest.raises(RunError, match=message):
        disturbed.step(*batch)
    for seed in 2, 3:
        assert disturbed.step(*batch_for(calm, seed)) == calm.step(*batch_for(calm, seed))
    assert_same_weights(disturbed, weights_of(calm))


@pytest.mark.parametrize("multiplier", [1, 3])
@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("network", [networks.cnn, networks.dropping])
def test_one_bad_number_in_a_batch(network, number, multiplier):
    message = rf"^input 'x' holds {number} at \[3,[\d,]+\]; the step changed nothing"
    content = make_trainable(network())
    assert_refused_without_trace(content, lambda x, _: x.put(-2, number), message, multiplier)


def wide(batch):
    graph = Graph()
    return ending(graph, dense(graph, "head", graph.input("x", (batch, 37)), 37, 21))


@pytest.mark.parametrize("isa", [*engines.NATIVE_SETS, "reference"])
@pytest.mark.parametrize("batch", [1, 50])
def test_a_gradient_that_adam_could_not_square(batch, isa, monkeypatch):
    monkeypatch.setenv("OHAI_ISA", isa)
    content = make_trainable(wide(batch), loss="mse", trainable="head.weight")
    message = "gradient of 'head.weight'.*lower the learning rate"
    assert_refused_without_trace(content, lambda x, _: x.put(-1, 1e11), message)


def test_nan_that_arises_within_the_network():
    graph = Graph()
    x = graph.add(Log(), graph.input("x", (2, 5)))
    content = make_trainable(ending(graph, dense(graph, "head", x, 5, 3)))
    assert_refused_without_trace(content, lambda x, _: x.put(0, -1), "gradient of .* holds nan")


def test_statistics_that_overflow():
    content = make_trainable(networks.dropping())
    message = "the (update|gradient) of .* holds (inf|nan)"
    assert_refused_without_trace(content, lambda x, _: x.put(0, 1e30), message)


@pytest.mark.parametrize("label", [-1, 1.5, np.nan])
@pytest.mark.parametrize("network", [networks.mlp, networks.cnn])
def test_binary_labels_outside_0_to_1(network, label):
    content = make_trainable(network(), loss="bce")
    assert_refused_without_trace(content, lambda _, t: t.put(4, label), "labels from 0 to 1")


def test_a_mask_may_hold_minus_infinity():
    graph = Graph()
    scores = dense(graph, "head", graph.input("x", (1, 5)), 5, 3)
    masked = graph.add(AddFusion(), scores, graph.input("mask", (1, 3)))
    trainer = Trainer(make_trainable(ending(graph, graph.add(Softmax(axis=(1,)), masked))))
    losses = [trainer.step(np.ones((1, 5)), [[0, -np.inf, 0]], [2]) for _ in range(2)]
    assert losses[1] < losses[0]
