"""One training file serves any batch size and length."""

from pathlib import Path

import numpy as np
import pytest
from helpers import networks
from helpers.networks import assert_same_weights, batch_for, dense, ending, weight, weights_of
from helpers.single_node import normal, table

import ohai
from ohai.errors import InputError
from ohai.format.reader import read_model
from ohai.graph import Graph
from ohai.ops.indexing import Gather
from ohai.ops.reshaping import Reshape
from ohai.train import Trainer, make_trainable

FIXTURES = Path(__file__).parent.parent / "fixtures" / "exports"


def trainer_for(graph, **options):
    return Trainer(make_trainable(graph, optimizer="momentum", **options), threads=1)


@pytest.mark.parametrize(("made_for", "given"), [(1, 5), (4, 1), (4, 3)])
@pytest.mark.parametrize("network", [networks.cnn, networks.encoder])
def test_a_step_takes_any_batch(network, made_for, given):
    other, exact = trainer_for(network(made_for)), trainer_for(network(given))
    batch = batch_for(exact)
    assert other.step(*batch) == pytest.approx(exact.step(*batch))
    assert_same_weights(other, weights_of(exact), 1e-4)


def test_a_file_holds_its_present_sizes_as_constants_for_a_phone_and_still_resizes():
    graph = networks.cnn()
    (x,), graph.inputs = graph.inputs, []
    graph.substitute({x: dense(graph, "first", graph.input("x", x.type.shape), 2, 2)})
    trainer = trainer_for(graph)
    trainer.resize([(7, 4, 4, 2), (7,)])
    content = trainer.export_bytes(inference_only=False)
    nodes = read_model(content).graph.nodes
    (node,) = (node for node in nodes if node.op.primitive == "Conv2DBackpropInputFusion")
    assert node.inputs[2].data.tolist() == [7, 2, 4, 4]
    batch = normal(2, 4, 4, 2), [0, 1]
    assert Trainer(content, threads=1).step(*batch) == trainer.step(*batch)


def test_fit_takes_each_sample_once():
    fitted, stepped = trainer_for(networks.cnn()), trainer_for(networks.cnn())
    x, labels, inputs = normal(6, 4, 4, 2), np.arange(6) % 3, fitted.inputs
    for size, cuts in (None, [4]), (5, [5]):
        (loss,) = fitted.fit(x, labels[:, None], shuffle=False, batch_size=size)
        batches = np.split(np.arange(6), cuts)
        losses = [stepped.step(x[rows], label=labels[rows]) * len(rows) for rows in batches]
        assert loss == pytest.approx(sum(losses) / 6)
    assert_same_weights(fitted, weights_of(stepped))
    assert fitted.inputs == inputs


def test_a_file_that_takes_one_batch_size_has_its_last_batch_filled():
    fitted, stepped = (Trainer(FIXTURES / "cnn_checkpoint.ms", threads=1) for _ in range(2))
    x, labels = normal(6, 4, 4, 2), np.arange(6) % 3
    fitted.fit(x, labels, shuffle=False)
    for rows in [0, 1, 2, 3], [4, 5, 0, 1]:
        stepped.step(x[rows], labels[rows])
    assert_same_weights(fitted, weights_of(stepped))


def tagger():
    graph = Graph()
    tokens = graph.input("tokens", (-1, -1), "int32")
    x = graph.add(Gather(), weight("table", networks.VOCABULARY, 4), tokens, networks.ints(0))
    return ending(graph, dense(graph, "head", x, 4, networks.CLASSES))


def test_padding_with_the_ignored_label_changes_nothing():
    padded, exact = trainer_for(tagger()), trainer_for(tagger())
    loss = padded.step([[1, 2, 3], [4, 6, 6]], [[0, 1, 2], [1, -100, -100]])
    assert loss == pytest.approx(exact.step([[1, 2, 3, 4]], [[0, 1, 2, 1]]))
    assert_same_weights(padded, weights_of(exact), 1e-5)
    assert not weights_of(padded)["moments.table"][6].any()
    assert trainer_for(tagger()).step([[1, 2]], [[-100, -100]]) == 0


def test_fit_and_evaluate_take_any_length():
    trainer, tokens = trainer_for(tagger(), batch_size=2), np.arange(15).reshape(3, 5) % 7
    inputs, losses = trainer.inputs, trainer.fit(tokens, tokens % 3, epochs=2)
    assert losses[1] < losses[0]
    assert trainer.evaluate(tokens[:, :4])[0].shape == (3, 4, 3)
    assert trainer.inputs == inputs


RESHAPES_OF_ONE_SEQUENCE = {
    "a length that is worked out": ([(1, -1, 4)],),
    "a length that is copied": ([(1, 0, 4)],),
    "a length that was merged with the batch": ([(-1, 4), (1, -1, 4)],),
}


@table(("targets",), RESHAPES_OF_ONE_SEQUENCE)
def test_freeing_the_batch_leaves_the_length_free(targets):
    graph = Graph()
    x = dense(graph, "body", graph.input("x", (1, -1, 5)), 5, 4)
    for target in targets:
        x = graph.add(Reshape(), x, networks.ints(*target))
    ending(graph, dense(graph, "head", x, 4, networks.CLASSES))
    trainer, original = trainer_for(graph, input_shapes={"x": (1, 6, 5)}), ohai.Model(graph)
    exported = ohai.Model(trainer.export_bytes())
    for length in 12, 5:
        x = normal(3, length, 5)
        expected = np.concatenate([original.predict(sample[None])[0] for sample in x])
        np.testing.assert_allclose(exported.predict(x)[0], expected, 1e-4, 1e-6)
    labels = np.arange(15).reshape(3, 5) % 3
    assert trainer.step(x, labels) > trainer.step(x, labels)


@pytest.mark.parametrize("loss", ["mse", "bce"])
def test_labels_are_never_broadcast(loss):
    with pytest.raises(InputError, match="cannot reshape"):
        trainer_for(networks.mlp(), loss=loss).step(normal(4, 5), np.zeros((4, 1)))


def test_a_head_can_gain_a_class():
    trainer = trainer_for(networks.mlp())
    grown = {"head.weight": normal(6, 4), "head.bias": normal(4)}
    trainer.update_weights(grown | {f"moments.{name}": 0 * data for name, data in grown.items()})
    losses = trainer.fit(normal(4, 5), [3, 3, 3, -100], epochs=2)
    assert losses[1] < losses[0]
