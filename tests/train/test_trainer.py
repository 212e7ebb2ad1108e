import gc
import weakref

import numpy as np
import pytest
from helpers import networks
from helpers.networks import assert_same_weights, batch_for, ending, ints, weight, weights_of
from helpers.single_node import floats, normal, table

from ohai.errors import InputError, ModelError, RunError, ShapeError
from ohai.format.reader import read_model
from ohai.graph import Graph, TensorType, dtypes
from ohai.ops.arithmetic import MulFusion
from ohai.ops.dropout import Dropout
from ohai.ops.matmul import MatMulFusion
from ohai.ops.normalization import FusedBatchNorm
from ohai.ops.optimizers import ApplyMomentum, Assign
from ohai.ops.reduction import ReduceFusion
from ohai.ops.unary import Cast, Neg
from ohai.train import NotTrainable, Trainer, WrongWeightType, make_trainable


def trainer_for(graph, **options):
    return Trainer(make_trainable(graph, **options), threads=1)


def names(infos):
    return [info.name for info in infos]


def test_modes():
    trainer = trainer_for(networks.cnn())
    batch, before = batch_for(trainer), weights_of(trainer)
    assert (trainer.training, names(trainer.inputs)) == (False, ["x", "label"])
    (probabilities,) = trainer.predict(*batch)
    assert names(trainer.outputs) == ["probabilities"]
    assert_same_weights(trainer, before)

    trainer.training = True
    assert [info.shape for info in trainer.outputs] == [(1,)]
    first, second = (trainer.predict(*batch)[0].item() for _ in range(2))
    assert second < first
    trainer.training = False
    assert not np.array_equal(trainer.predict(*batch)[0], probabilities)


def test_an_inference_model_is_told_apart():
    with pytest.raises(NotTrainable, match="make_trainable"):
        Trainer(networks.mlp())


def test_without_a_matching_loss_name_evaluation_gives_the_loss():
    trainer = Trainer(make_trainable(networks.mlp()), loss_names=["aaa", "bbb"])
    batch = batch_for(trainer)
    assert trainer.outputs == trainer.outputs_of(training=True)
    assert trainer.predict(*batch)[0].item() == pytest.approx(trainer.step(*batch))


def test_trainers_of_one_graph_share_nothing():
    graph = read_model(make_trainable(networks.mlp())).graph
    first, second = Trainer(graph), Trainer(graph)
    before = weights_of(second)
    first.step(*batch_for(first))
    assert_same_weights(second, before)
    assert_same_weights(Trainer(graph), before)


@pytest.mark.parametrize("multiplier", [1, 2])
@pytest.mark.parametrize("label", [-1, networks.CLASSES])
def test_a_label_out_of_range_changes_nothing(label, multiplier):
    disturbed, calm = trainer_for(networks.cnn()), trainer_for(networks.cnn())
    x, labels = batch_for(calm)
    for trainer in disturbed, calm:
        trainer.set_virtual_batch(multiplier)
        trainer.step(x, labels)
    with pytest.raises(RunError, match=f"label {label} of sample 3 is outside 0 to 2"):
        disturbed.step(x, [0, 0, 0, label])
    assert_same_weights(disturbed, weights_of(calm))
    assert disturbed.step(x, labels) == calm.step(x, labels)
    assert_same_weights(disturbed, weights_of(calm))


def test_every_read_sees_the_values_from_before_the_step():
    graph, a, b = Graph(), weight("a", 3), weight("b", 3)
    graph.add(Assign(), a, b)
    graph.add(Assign(), b, a)
    product = graph.add(MulFusion(), graph.input("x", (3,)), a)
    trainer = Trainer(ending(graph, product))
    trainer.training = True
    np.testing.assert_array_equal(trainer.predict([1, 1, 1])[0], a.data)
    assert_same_weights(trainer, {"a": b.data, "b": a.data})


def test_only_a_constant_can_be_overwritten():
    graph = Graph()
    x = graph.input("x", (3,))
    with pytest.raises(ModelError, match="overwrites 'x', which is not a constant"):
        Trainer(ending(graph, graph.add(Assign(), x, x)))


def with_loss(graph, y):
    return ending(graph, graph.add(ReduceFusion(), y, name="_loss_fn"))


def batch_norm_trainer(shape):
    graph = Graph()
    parameters = [Graph.constant(np.ones(2), "float32", name) for name in ("s", "o", "mean", "var")]
    op = FusedBatchNorm(momentum=0.25, mode=1)
    return Trainer(with_loss(graph, graph.add(op, graph.input("x", shape), *parameters)))


@pytest.mark.parametrize(("shape", "ddof"), [((6, 2), 0), ((3, 2, 1, 2), 1)])
@pytest.mark.parametrize(
    ("virtual", "momentum"), [((1,), 0.25), ((2,), 0.125), ((2, -1, 0.5), 0.5)]
)
def test_batch_norm_statistics(shape, ddof, virtual, momentum):
    trainer, x = batch_norm_trainer(shape), normal(*shape)
    trainer.set_virtual_batch(*virtual)
    trainer.step(x)
    mean = 1 + momentum * (x.reshape(6, 2).mean(0) - 1)
    variance = 1 + momentum * (x.reshape(6, 2).var(0, ddof=ddof) - 1)
    assert_same_weights(trainer, {"s": 1, "o": 1, "mean": mean, "var": variance}, 1e-5)
    expected = (x - mean) / np.sqrt(variance + 1e-4) + 1
    np.testing.assert_allclose(trainer.evaluate(x)[0], expected, 1e-5, 1e-6)


def test_an_old_files_batch_norm_gradient_is_understood():
    content = make_trainable(networks.cnn())
    graph = read_model(content).graph
    (node,) = (node for node in graph.nodes if node.op.primitive == "BatchNormGrad")
    dy, x, scale, mean, variance, offset = node.inputs
    inputs, op = (dy, x, scale, offset, mean, variance), node.op.replace(is_training=False)
    graph.insert(node.replace(op=op, inputs=inputs, name="Gradients/FusedBatchNormGradCPU-op1"))
    old, new = Trainer(graph), Trainer(content)
    for trainer in old, new:
        trainer.step(*batch_for(trainer))
    assert_same_weights(old, weights_of(new))


def test_dropout_draws_afresh_in_each_step_and_is_off_in_evaluation():
    graph, x = Graph(), normal(10, 100)
    trainer = Trainer(with_loss(graph, graph.add(Dropout(), graph.input("x", x.shape))))
    assert len({trainer.step(x) for _ in range(3)}) > 1
    np.testing.assert_array_equal(trainer.evaluate(x)[0], x)


def test_mixed_precision_is_computed_in_float32():
    graph = Graph()
    halves = [graph.add(Cast(), v, ints(42)) for v in (graph.input("x", (1, 1)), weight("w", 1, 1))]
    trainer = Trainer(
        with_loss(graph, graph.add(Cast(), graph.add(MatMulFusion(), *halves), ints(43)))
    )
    assert trainer.step([[1e6]]) == pytest.approx(1e6 * weights_of(trainer)["w"].item())


def test_the_learning_rate_scales_the_step_and_is_exported():
    moves = []
    for rate in 0, 0.1, 0.2:
        trainer = trainer_for(networks.mlp(), optimizer="sgd")
        trainer.learning_rate = rate
        before = weights_of(trainer)["head.bias"]
        trainer.step(*batch_for(trainer))
        moves.append(weights_of(trainer)["head.bias"] - before)
    assert not moves[0].any() and moves[1].all()
    np.testing.assert_allclose(moves[2], 2 * moves[1], 1e-4)
    assert Trainer(trainer.export_bytes(inference_only=False)).learning_rate == pytest.approx(0.2)


@pytest.mark.parametrize("rate", [-0.1, float("nan"), float("inf")])
def test_a_bad_learning_rate_is_refused(rate):
    trainer = trainer_for(networks.mlp(), learning_rate=0.5)
    with pytest.raises(InputError, match="learning rate"):
        trainer.learning_rate = rate
    assert trainer.learning_rate == 0.5


def test_a_schedule_in_the_file_runs_until_a_rate_is_set():
    graph = Graph()
    w, velocity, stored = (Graph.constant([n], "float32", name) for n, name in enumerate("wvr"))
    rate = graph.add(MulFusion(), stored, Graph.constant(0.5, "float32"))
    graph.add(Assign(), stored, rate)
    g = graph.add(Neg(), graph.input("x", (1,)))
    graph.add(ApplyMomentum(), w, velocity, rate, g, Graph.constant(0, "float32"))
    trainer = Trainer(with_loss(graph, g))
    for expected in 1, 0.5:
        assert trainer.learning_rate == expected
        trainer.step([1])
    trainer.learning_rate = 4
    trainer.step([1])
    assert (trainer.learning_rate, weights_of(trainer)["w"]) == (4, [5.5])


def test_a_virtual_batch_equals_a_real_one():
    large, small = (
        trainer_for(networks.mlp(n), optimizer="momentum", learning_rate=0.3) for n in (6, 2)
    )
    small.set_virtual_batch(3)
    assert small.learning_rate == pytest.approx(0.1)
    for seed in 0, 1:
        x, labels = batch_for(large, seed)
        large.step(x, labels)
        for rows in np.split(np.arange(6), 3):
            small.step(x[rows], labels[rows])
    np.testing.assert_allclose(
        weights_of(small)["body.weight"], weights_of(large)["body.weight"], 1e-4
    )


@pytest.mark.parametrize(
    "finish", [lambda t: setattr(t, "training", False), lambda t: t.set_virtual_batch(0)]
)
def test_a_partial_virtual_batch_waits_and_is_applied_once(finish):
    plain, virtual = trainer_for(networks.mlp()), trainer_for(networks.mlp())
    virtual.set_virtual_batch(4, plain.learning_rate)
    virtual.training = True
    before = weights_of(virtual)["head.weight"]
    for trainer in plain, virtual:
        trainer.step(*batch_for(trainer))
    np.testing.assert_array_equal(weights_of(virtual)["head.weight"], before)
    finish(virtual)
    finish(virtual)
    assert_same_weights(virtual, weights_of(plain), 1e-5)


def test_a_rate_that_was_set_survives_a_change_of_the_virtual_batch():
    trainer = trainer_for(networks.mlp(), learning_rate=0.5)
    trainer.learning_rate = 2
    changes = ((1,), 2), ((4,), 0.5), ((4,), 0.5), ((2,), 1), ((2, 3), 3), ((2,), 3), ((1,), 2)
    for arguments, expected in changes:
        trainer.set_virtual_batch(*arguments)
        assert trainer.learning_rate == expected


@pytest.mark.parametrize("training", [True, False])
def test_setting_the_present_mode_changes_nothing(training):
    calm, fussy = trainer_for(networks.mlp()), trainer_for(networks.mlp())
    for trainer in calm, fussy:
        trainer.set_virtual_batch(3)
    for seed in range(7):
        fussy.training = training
        assert fussy.step(*batch_for(calm, seed)) == calm.step(*batch_for(calm, seed))
    assert fussy.pending_steps == 1


class Recorder:
    def __init__(self):
        self.started, self.finished = [], []

    def before(self, node, inputs):
        self.started.append((node.name, node.op.primitive))

    def after(self, node, inputs, outputs):
        self.finished.append((node.name, node.op.primitive))


@pytest.mark.parametrize("multiplier", [1, 2])
def test_observers_see_the_files_nodes_and_change_nothing(multiplier):
    content = make_trainable(networks.cnn())
    watched, plain, recorder = Trainer(content), Trainer(content), Recorder()
    for trainer, observer in (watched, recorder), (plain, None):
        trainer.set_virtual_batch(multiplier)
        trainer.training = True
        trainer.run(batch_for(trainer), observer=observer)
    in_file = {(node.name, node.op.primitive) for node in read_model(content).graph.nodes}
    assert recorder.started == recorder.finished
    assert set(recorder.finished) <= in_file
    assert {"FusedBatchNorm", "BatchNormGrad", "Adam"} <= {kind for _, kind in recorder.finished}
    assert_same_weights(watched, weights_of(plain), 1e-4)


def test_weights_are_live_in_both_directions():
    trainer = trainer_for(networks.mlp(), trainable="head.bias")
    live = {weight.name: weight.data for weight in trainer.weights}
    x, labels = batch_for(trainer)
    trainer.step(x, labels)
    trainer.evaluate(x)
    live["head.weight"][...] = 0  # Frozen, and yet nothing derived from it may be kept.
    np.testing.assert_allclose(trainer.evaluate(x)[0], np.tile(live["head.bias"], (4, 1)))
    trainer.update_weights({"head.bias": floats([0, 0, 0])})
    assert not live["head.bias"].any()
    assert trainer.step(x, labels) == pytest.approx(np.log(3))
    assert live["head.bias"].all()


def test_live_weights_can_be_swapped():
    trainer = trainer_for(networks.encoder())
    live, before = {weight.name: weight.data for weight in trainer.weights}, weights_of(trainer)
    trainer.update_weights([("gamma", live["beta"]), ("beta", live["gamma"])])
    assert_same_weights(trainer, before | {"gamma": before["beta"], "beta": before["gamma"]})


@pytest.mark.parametrize("multiplier", [1, 2])
def test_an_embedding_table_grows(multiplier):
    trainer = trainer_for(networks.encoder())
    trainer.set_virtual_batch(multiplier)
    trainer.step([[0, 1, 2]], [0])
    old, head = (
        weights_of(trainer),
        next(w.data for w in trainer.weights if w.name == "head.weight"),
    )
    grown = TensorType(dtypes.FLOAT32, (9, 4))
    zeros = np.zeros((9, 4), np.float32)
    trainer.update_weights(
        {
            "table": grown,
            "moment1.table": zeros,
            "moment2.table": zeros,
            "rows.table": np.int32([9]),
        }
    )
    table = np.concatenate([old["table"], old["table"][:2]])
    assert_same_weights(trainer, old | {"table": table, "moment1.table": 0, "moment2.table": 0})
    trainer.step([[8, 8, 8]], [1])
    assert np.flatnonzero((weights_of(trainer)["table"] != table).any(1)).tolist() == [8]
    assert not np.array_equal(head, old["head.weight"])
    reloaded = Trainer(trainer.export_bytes(inference_only=False))
    assert_same_weights(reloaded, weights_of(trainer))


BAD_UPDATES = {
    "unknown": ({"tail": normal(3)}, InputError, "no weight named 'tail'"),
    "not a constant": ({"hidden": normal(4, 6)}, InputError, "no weight named"),
    "a scalar": ({"learning_rate": floats([1])}, InputError, "no weight named"),
    "another type": ({"head.bias": np.zeros(3)}, WrongWeightType, "is float32"),
    "empty": ({"head.bias": normal(0)}, InputError, "1 or more"),
    "does not fit": ({"head.weight": normal(7, 3)}, ShapeError, "cannot multiply"),
    "state left behind": (
        {"head.weight": normal(6, 4), "head.bias": normal(4)},
        ShapeError,
        "Adam",
    ),
}


@table(("update", "error", "message"), BAD_UPDATES)
def test_a_failed_update_changes_nothing(update, error, message):
    trainer, twin = trainer_for(networks.mlp()), trainer_for(networks.mlp())
    with pytest.raises(error, match=message):
        trainer.update_weights({"body.bias": normal(6)} | update)
    assert trainer.outputs == twin.outputs
    assert trainer.step(*batch_for(twin)) == twin.step(*batch_for(twin))
    assert_same_weights(trainer, weights_of(twin))


@pytest.mark.parametrize("loss", ["cross_entropy", "bce", "mse"])
def test_a_resized_model_trains_as_one_made_for_that_size(loss):
    resized, made = (trainer_for(networks.mlp(n), loss=loss, optimizer="sgd") for n in (4, 7))
    resized.resize([info.shape for info in made.inputs])
    for trainer in resized, made:
        trainer.set_virtual_batch(2)
        trainer.fit(*batch_for(made), shuffle=False)
    assert_same_weights(resized, weights_of(made), 1e-5)
    assert Trainer(resized.export_bytes(inference_only=False)).inputs == made.inputs


def test_a_resize_that_only_evaluation_could_take_changes_nothing():
    trainer = trainer_for(networks.cnn())
    inputs, outputs = trainer.inputs, trainer.outputs
    with pytest.raises(ShapeError):
        trainer.resize([(2, 4, 4, 2), (3,)])
    assert (trainer.inputs, trainer.outputs) == (inputs, outputs)
    batch = batch_for(trainer)
    assert trainer.step(*batch) == trainer_for(networks.cnn()).step(*batch)
    assert trainer.predict(*batch)[0].shape == (4, 3)


def test_fit_is_repeatable_with_a_seed_and_shows_progress_if_asked(capsys):
    data = normal(12, 5), np.arange(12) % 3
    runs = [trainer_for(networks.mlp()).fit(*data, epochs=2, seed=seed) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]
    assert capsys.readouterr() == ("", "")
    trainer_for(networks.mlp()).fit(*data, epochs=2, progress=True)
    assert "epoch 2/2" in capsys.readouterr().err


@pytest.mark.parametrize("count", [1, 4, 9])
def test_evaluate_takes_any_number_of_samples(count):
    trainer, x = trainer_for(networks.mlp()), normal(count, 5)
    w = weights_of(trainer)
    expected = (
        np.maximum(x @ w["body.weight"] + w["body.bias"], 0) @ w["head.weight"] + w["head.bias"]
    )
    np.testing.assert_allclose(trainer.evaluate(x)[0], expected, 1e-4, 1e-6)
    np.testing.assert_allclose(trainer.evaluate(x, [0] * count)[0], expected, 1e-4, 1e-6)


BAD_DATA = {
    "no labels": ("fit", [normal(8, 5)], "the model takes 'x', 'label'"),
    "fewer labels": ("fit", [normal(8, 5), [0] * 7], "not 8, 7"),
    "no samples": ("fit", [normal(0, 5), []], "not 0, 0"),
    "wrong sample": ("fit", [normal(8, 4), [0] * 8], r"takes \[4,5\] and \[4\], not \[4,4\]"),
    "float labels": ("fit", [normal(8, 5), normal(8)], "takes int32"),
    "another rank": ("step", [normal(4, 5, 2), [0] * 4], r"cannot take \[4,5,2\]"),
}


@table(("method", "arrays", "message"), BAD_DATA)
def test_bad_data_is_refused(method, arrays, message):
    with pytest.raises(InputError, match=message):
        getattr(trainer_for(networks.mlp()), method)(*arrays)


def test_dropping_a_trainer_frees_its_weights_at_once():
    trainer = trainer_for(networks.cnn())
    trainer.set_virtual_batch(2)
    trainer.step(*batch_for(trainer))
    trainer.evaluate(*batch_for(trainer))
    alive = weakref.ref(trainer.weights[0].data)
    gc.disable()
    try:
        del trainer
        assert alive() is None
    finally:
        gc.enable()
