import errno
import os
import stat
from pathlib import Path

import numpy as np
import pytest
from helpers import networks
from helpers.networks import assert_same_weights, batch_for, ending, ints, weight, weights_of
from helpers.single_node import normal, table

import ohai
from ohai.errors import FileError, InputError
from ohai.format.reader import read_model
from ohai.graph import Graph
from ohai.ops.dropout import Dropout
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.train import Trainer, make_trainable

FIXTURES = Path(__file__).parent.parent / "fixtures" / "exports"


def trained(graph, steps=2, **options):
    trainer = Trainer(make_trainable(graph, **options), threads=1)
    for seed in range(steps):
        trainer.step(*batch_for(trainer, seed))
    return trainer


def primitives(content):
    return [node.op.primitive for node in read_model(content).graph.nodes]


@pytest.mark.parametrize("network", [networks.mlp, networks.cnn, networks.encoder])
def test_the_inference_export_is_the_trained_network(network, tmp_path):
    trainer, original = trained(network()), ohai.Model(network())
    trainer.training = True
    trainer.export(tmp_path / "net.ms")
    model = ohai.Model(tmp_path / "net.ms")
    assert (model.inputs, model.outputs, trainer.training) == (
        original.inputs,
        original.outputs,
        True,
    )
    (x,) = batch_for(model)
    for actual, expected in zip(model.predict(x), trainer.evaluate(x), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-6)


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam", "adamw"])
@pytest.mark.parametrize("network", [networks.cnn, networks.encoder])
def test_resumed_training_equals_uninterrupted(network, optimizer):
    whole = trained(network(), optimizer=optimizer)
    whole.learning_rate = 0.02
    resumed = Trainer(whole.export_bytes(inference_only=False, outputs=["ignored"]), threads=1)
    for seed in range(3):
        batch = batch_for(whole, seed)
        assert resumed.step(*batch) == whole.step(*batch)
    assert_same_weights(resumed, weights_of(whole))


def test_layers_are_fused():
    assert primitives(trained(networks.mlp()).export_bytes()) == ["MatMulFusion"] * 2


def test_dropout_goes_and_constants_fold():
    graph = Graph()
    x = graph.add(Dropout(), graph.input("x", (2, 5)))
    x = graph.add(MatMulFusion(), x, graph.add(Transpose(), weight("w", 3, 5), ints(1, 0)))
    trainer = trained(ending(graph, graph.add(Dropout(), x, name="scores")))
    model = ohai.Model(trainer.export_bytes())
    assert (primitives(trainer.export_bytes()), model.outputs[0].name) == (
        ["MatMulFusion"],
        "scores",
    )
    (x,) = batch_for(model)
    np.testing.assert_allclose(model.predict(x)[0], x @ weights_of(trainer)["w"].T, 1e-5)


def test_chosen_outputs():
    trainer = trained(networks.mlp())
    loss = trainer.outputs_of(training=True)[0].name
    model = ohai.Model(trainer.export_bytes(outputs=["hidden", loss, "body/product"]))
    assert [info.name for info in model.outputs] == ["hidden", "body/product"]
    (x,), w = batch_for(model), weights_of(trainer)
    hidden, product = model.predict(x)
    np.testing.assert_allclose(product, x @ w["body.weight"], 1e-4, 1e-6)
    np.testing.assert_allclose(hidden, np.maximum(product + w["body.bias"], 0), 1e-4, 1e-6)
    with pytest.raises(InputError, match="only a training step"):
        trainer.export_bytes(outputs=loss)
    with pytest.raises(InputError, match="no tensor named 'hiden'"):
        trainer.export_bytes(outputs=["head", "hiden"])


def int8_constants(content):
    stored = (value for value in read_model(content).graph.values() if value.data is not None)
    return {v.name: v.quantization.scale.size for v in stored if v.data.dtype == np.int8}


@pytest.mark.parametrize("inference_only", [True, False])
@pytest.mark.parametrize(
    ("network", "channels"),
    [
        (networks.cnn, {"conv.weight": 4, "head.weight": 3}),
        (
            networks.encoder,
            {"table": 7, "query.weight": 4, "key.weight": 4, "value.weight": 4, "head.weight": 3},
        ),
    ],
)
def test_int8_is_per_channel_and_only_for_weights(network, channels, inference_only):
    trainer = trained(network())
    content = trainer.export_bytes(inference_only=inference_only, quantize=True)
    assert int8_constants(content) == channels
    x, _ = batch_for(trainer)
    reloaded = ohai.Model(content).predict(x) if inference_only else Trainer(content).evaluate(x)
    np.testing.assert_allclose(reloaded[0], trainer.evaluate(x)[0], atol=0.03)


@pytest.mark.parametrize(("steps", "mark"), [(0, "DynamicQuant"), (90, "QuantDTypeCast")])
def test_a_full_int8_export_is_calibrated_if_there_were_batches(steps, mark):
    trainer = trained(networks.cnn(), steps)
    trainer.evaluate(np.zeros((4, 4, 4, 2)))  # Neither of these two says anything of the ranges.
    trainer.evaluate(np.full((4, 4, 4, 2), np.nan))
    content = trainer.export_bytes(quantize="full", batch_size=1)
    assert mark in primitives(content)
    assert set(int8_constants(content)) == {"conv.weight", "head.weight"}
    x, _ = batch_for(trainer)
    np.testing.assert_allclose(ohai.Model(content).predict(x)[0], trainer.evaluate(x)[0], atol=0.05)
    with pytest.raises(InputError, match="choose weights or full"):
        trainer.export_bytes(quantize="int4")


def chain(*matrices):
    graph = Graph()
    x = graph.input("x", (64, len(matrices[0])))
    for index, matrix in enumerate(matrices):
        x = graph.add(MatMulFusion(), x, Graph.constant(matrix, "float32"), name=f"layer{index}")
        x = networks.activated(graph, x, "LEAKY_RELU", f"bend{index}")
    return ending(graph, x)


GAINS = np.float32([3000] + [1] * 15)
FRAGILE = {
    "one channel drowns the others": (
        chain(normal(16, 16), normal(16, 16, seed=1) * GAINS, np.diag(1 / GAINS), normal(16, 4)),
        normal(64, 16),
    ),
    "no layer survives": (chain(np.float32([[1], [-1]])), 1000 * normal(64, 1) + normal(64, 2)),
}


@table(("graph", "x"), FRAGILE)
def test_a_full_int8_export_keeps_in_float_what_int8_would_spoil(graph, x):
    trainer = trained(graph, steps=0, loss="mse")
    (expected,) = trainer.evaluate(x)
    content = trainer.export_bytes(quantize="full")
    (actual,) = ohai.Model(content).predict(x)
    assert np.linalg.norm(actual - expected) < 0.2 * np.linalg.norm(expected)
    assert int8_constants(content)


def test_an_export_is_private_even_over_a_public_file(tmp_path):
    trainer, path = trained(networks.mlp()), tmp_path / "net.ms"
    for _ in range(2):
        trainer.export(path)
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        path.chmod(0o644)


def test_a_quantized_adam_state_takes_no_wild_step():
    trainer = trained(networks.mlp(), steps=0, learning_rate=0.01)
    trainer.step(np.geomspace(1, 0.01, 5) * np.ones((4, 1)), [0] * 4)
    resumed = Trainer(trainer.export_bytes(inference_only=False, quantize=True))
    before = weights_of(resumed)["body.weight"]
    resumed.step(np.zeros((4, 5)), [0] * 4)  # No new gradient makes up for a lost second moment.
    assert 0 < np.abs(weights_of(resumed)["body.weight"] - before).max() < 0.02


@pytest.mark.parametrize("dtype", ["<f4", "<f2"])
def test_micro_weights(dtype, tmp_path):
    trainer, path = trained(networks.mlp()), tmp_path / "net.bin"
    trainer.export_micro_weights(path, fp16=dtype == "<f2", changeable=["head.weight", "unknown"])
    w = {name: data.astype(dtype).tobytes() for name, data in weights_of(trainer).items()}
    dimensions = np.array([6, 3], "<i4").tobytes()
    assert (
        path.read_bytes()
        == w["body.weight"] + w["body.bias"] + dimensions + w["head.weight"] + w["head.bias"]
    )
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


@pytest.mark.parametrize("method", ["export", "export_micro_weights"])
def test_a_failed_export_leaves_the_old_file_whole(method, tmp_path, monkeypatch):
    export, path = getattr(trained(networks.mlp()), method), tmp_path / "net.ms"
    path.write_bytes(b"the old model")
    for unusable in tmp_path / "missing" / "net.ms", tmp_path, "":
        with pytest.raises(FileError, match="cannot write"):
            export(unusable)

    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(FileError, match="No space left"):
        export(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"the old model")


# The fixtures are `trained(networks.mlp())` as release 0.1 exported it. They are never regenerated.
FIXTURE_INPUT = np.linspace(-1, 1, 20).reshape(4, 5)


def fixture_scores():
    """From the Micro file, which numpy alone can read."""
    flat = np.fromfile(FIXTURES / "micro.bin", "<f4")
    w1, b1, w2, b2 = np.split(flat, [30, 36, 54])
    return np.maximum(FIXTURE_INPUT @ w1.reshape(5, 6) + b1, 0) @ w2.reshape(6, 3) + b2


@pytest.mark.parametrize(
    ("name", "tolerance"), [("inference.ms", 1e-5), ("inference_int8.ms", 0.03)]
)
def test_old_inference_exports_still_run(name, tolerance):
    (scores,) = ohai.Model(FIXTURES / name).predict(FIXTURE_INPUT)
    np.testing.assert_allclose(scores, fixture_scores(), atol=tolerance)


@pytest.mark.parametrize(("name", "tolerance"), [("training.ms", 1e-5), ("training_int8.ms", 0.03)])
def test_old_training_exports_still_train(name, tolerance):
    trainer = Trainer(FIXTURES / name)
    np.testing.assert_allclose(trainer.evaluate(FIXTURE_INPUT)[0], fixture_scores(), atol=tolerance)
    losses = trainer.fit(FIXTURE_INPUT, [0, 1, 2, 0], epochs=10)
    assert losses[-1] < losses[0]


def test_the_micro_layout_has_not_changed(tmp_path):
    Trainer(FIXTURES / "training.ms").export_micro_weights(tmp_path / "micro.bin")
    assert (tmp_path / "micro.bin").read_bytes() == (FIXTURES / "micro.bin").read_bytes()
