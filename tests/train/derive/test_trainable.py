"""Whole networks made trainable: losses, optimisers, the choice of weights, and batch sizes."""

import numpy as np
import pytest
from helpers import networks
from helpers.gradients import assert_same_gradient, double, slope
from helpers.networks import activated, batch_for, dense, ending, ints, weight, weights_of
from helpers.onnx_sources import source
from helpers.single_node import normal, table

import ohai
from ohai import analysis
from ohai.errors import InputError, ModelError, UnsupportedError
from ohai.format.reader import read_model
from ohai.format.writer import write_model
from ohai.graph import Graph
from ohai.graph.evaluation import evaluate
from ohai.ops.activation import Clip
from ohai.ops.arithmetic import AddFusion, BiasAdd, ScaleFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion
from ohai.ops.joining import Concat
from ohai.ops.layout import TO_NCHW, Transpose
from ohai.ops.matmul import Affine, FullConnection, MatMulFusion
from ohai.ops.normalization import LRN, FusedBatchNorm
from ohai.ops.normalization_gradients import TrainingBatchNorm
from ohai.ops.reshaping import Reshape
from ohai.ops.slicing import SliceFusion
from ohai.ops.unary import Log
from ohai.passes import quantizer
from ohai.train import Trainer, make_trainable


def image_network(ending_activation=None):
    """A score per pixel and class, turned to NCHW as converters do."""
    graph = Graph()
    x = dense(graph, "head", graph.input("x", (2, 2, 4, 5)), 5, networks.CLASSES)
    if ending_activation:
        x = activated(graph, x, ending_activation, "squashed")
    return ending(graph, graph.add(Transpose(), x, ints(*TO_NCHW), name="map"))


def followed(graph, *nodes):
    for op, *constants in nodes:
        others = [Graph.constant(number, "float32") for number in constants]
        graph.outputs = [graph.add(op, graph.outputs[-1], *others)]
    return graph


def last_output(graph, inputs, replaced):
    """In double precision, as a training step computes it."""
    arrays = {v: double(v.data) for v in graph.values() if v.data is not None}
    arrays |= dict(zip(graph.inputs, map(double, inputs), strict=True)) | replaced
    for node in graph.nodes:
        if isinstance(node.op, FusedBatchNorm):
            node = node.replace(op=TrainingBatchNorm(epsilon=node.op.epsilon))
        arrays.update(
            zip(node.outputs, evaluate(node, [arrays[v] for v in node.inputs]), strict=True)
        )
    return arrays[graph.outputs[-1]]


def of_probabilities(p, labels):
    return -np.log(np.take_along_axis(p, labels[:, None], 1)).mean()


def of_logits(x, labels):
    return of_probabilities(np.exp(x) / np.exp(x).sum(1, keepdims=True), labels)


def binary(p, targets):
    return -(targets * np.log(p) + (1 - targets) * np.log(1 - p)).mean()


LOSSES = {
    "logits": (networks.mlp(), "cross_entropy", of_logits),
    "softmax, after a batch norm": (networks.cnn(), "cross_entropy", of_probabilities),
    "encoder with two outputs": (networks.encoder(2, True), "cross_entropy", of_logits),
    "softmax and a clip": (
        followed(networks.cnn(), (Clip(), 1e-7, 1.0)),
        "cross_entropy",
        of_probabilities,
    ),
    "the logarithm of a softmax": (
        followed(networks.cnn(), (AddFusion(), 1e-9), (Log(),)),
        "cross_entropy",
        lambda log_p, labels: of_probabilities(np.exp(log_p), labels),
    ),
    "clipped logits": (followed(networks.mlp(), (Clip(), -1.0, 1.0)), "cross_entropy", of_logits),
    "sigmoid and a clip": (followed(image_network("SIGMOID"), (Clip(), 1e-7, 1.0)), "bce", binary),
    "a class per pixel": (image_network(), "Cross-Entropy", of_logits),
    "binary logits": (networks.mlp(), "bce", lambda x, t: binary(1 / (1 + np.exp(-x)), t)),
    "sigmoid, then a transpose": (image_network("SIGMOID"), "bce", binary),
    "binary, of a softmax": (networks.cnn(), "bce", binary),
    "squared error": (networks.cnn(), "mse", lambda y, t: ((y - t) ** 2).mean()),
}


@table(("graph", "loss", "oracle"), LOSSES)
def test_loss_and_gradients(graph, loss, oracle):
    options = {"loss": loss, "optimizer": "momentum", "output": graph.outputs[-1].name}
    trainer = Trainer(make_trainable(graph, **options), threads=1)
    *inputs, labels = batch_for(trainer)
    original = ohai.Model(graph, threads=1)
    assert trainer.outputs == original.outputs
    for actual, expected in zip(trainer.evaluate(*inputs), original.predict(*inputs), strict=True):
        np.testing.assert_allclose(actual, expected, 1e-4, 1e-6)

    expected_loss = oracle(last_output(graph, inputs, {}), labels)
    assert trainer.step(*inputs, labels) == pytest.approx(expected_loss, 1e-4)
    state = weights_of(trainer)
    trained = [value for value in graph.values() if f"moments.{value.name}" in state]
    expected = [
        slope(lambda w, v=v: oracle(last_output(graph, inputs, {v: w}), labels), v.data)
        for v in trained
    ]
    actual = [state[f"moments.{value.name}"] for value in trained]
    assert_same_gradient(np.concatenate(actual, None), np.concatenate(expected, None))


def trained_names(content):
    return {
        node.inputs[0].name
        for node in read_model(content).graph.nodes
        if node.op.primitive == "Adam"
    }


def test_by_default_weights_are_trained_and_other_constants_are_not():
    layers = {
        f"{n}.{role}" for n in ("query", "key", "value", "head") for role in ("weight", "bias")
    }
    assert trained_names(make_trainable(networks.encoder())) == layers | {
        "table",
        "positions",
        "gamma",
        "beta",
    }
    assert trained_names(make_trainable(networks.cnn())) == {
        "conv.weight",
        "norm.scale",
        "norm.offset",
        "head.weight",
        "head.bias",
    }


def test_a_frozen_body_costs_no_gradient_and_keeps_its_statistics():
    content = make_trainable(networks.cnn(), trainable=["head.*"])
    backward = [n.op.primitive for n in read_model(content).graph.nodes if "Gradients" in n.name]
    assert backward.count("MatMulFusion") == 1
    assert [name for name in backward if "Grad" in name or "Backprop" in name] == ["BiasAddGrad"]
    trainer = Trainer(content)
    before = weights_of(trainer)
    trainer.step(*batch_for(trainer))
    changed = {name for name, data in weights_of(trainer).items() if (data != before[name]).any()}
    assert {name for name in changed if not name.startswith(("moment", "beta"))} == {
        "head.weight",
        "head.bias",
    }


def test_equal_biases_that_a_file_stores_once_are_trained_apart():
    graph, zeros = Graph(), Graph.constant(np.zeros(3), "float32", "bias")
    x = activated(graph, graph.add(BiasAdd(), graph.input("x", (2, 3)), zeros), "TANH", "tanh")
    assert trained_names(make_trainable(ending(graph, graph.add(BiasAdd(), x, zeros)))) == {
        "bias",
        "bias.1",
    }


FIRST_STEPS = {
    "sgd": lambda w, g: -0.1 * (g + 0.5 * w),
    "momentum": lambda w, g: -0.1 * (g + 0.5 * w),
    "adam": lambda w, g: -0.1 * np.sign(g + 0.5 * w),
    "adamw": lambda w, g: -0.1 * (0.1 / np.sqrt(0.001) * np.sign(g) + 0.5 * w),
}


@pytest.mark.parametrize("optimizer", FIRST_STEPS)
def test_first_step_of_each_optimizer(optimizer):
    graph, w = Graph(), weight("w", 3)
    ending(graph, graph.add(BiasAdd(), graph.input("x", (1, 3)), w))
    trainer = Trainer(
        make_trainable(graph, loss="mse", optimizer=optimizer, learning_rate=0.1, weight_decay=0.5)
    )
    trainer.step([[0, 0, 0]], [[1, 2, -3]])
    expected = FIRST_STEPS[optimizer](w.data, 2 * (w.data - [1, 2, -3]) / 3)
    np.testing.assert_allclose(weights_of(trainer)["w"] - w.data, expected, 1e-4)


@pytest.mark.parametrize(
    ("optimizer", "rate"), [("sgd", 0.3), ("momentum", 0.05), ("adam", 0.05), ("adamw", 0.05)]
)
def test_each_optimizer_learns(optimizer, rate):
    x = normal(64, 5)
    labels = x[:, :3].argmax(1)
    trainer = Trainer(
        make_trainable(networks.mlp(-1), optimizer=optimizer, learning_rate=rate, batch_size=8)
    )
    trainer.fit(x, labels, epochs=30, seed=0)
    assert (trainer.evaluate(x)[0].argmax(1) == labels).mean() > 0.9


def fully_quantized(graph):
    computed = (value for value in graph.values() if value.data is None)
    return quantizer.quantize_full(graph, dict.fromkeys(computed, (-8.0, 8.0)))


@pytest.mark.parametrize(
    "compress",
    [quantizer.to_float16, quantizer.quantize_weights, quantizer.quantize_dynamic, fully_quantized],
)
def test_compressed_models_are_expanded(compress):
    graph = read_model(write_model(networks.mlp())).graph
    content = write_model(compress(graph))
    assert any(
        v.data is not None and v.data.itemsize < 4 for v in read_model(content).graph.values()
    )
    trainer = Trainer(make_trainable(content, learning_rate=0.01))
    x, labels = batch_for(trainer)
    assert [info.name for info in trainer.outputs] == ["head"]
    np.testing.assert_allclose(trainer.evaluate(x)[0], ohai.Model(graph).predict(x)[0], atol=0.05)
    losses = trainer.fit(x, labels, epochs=5)
    assert losses[-1] < losses[0]


def with_class_token():
    graph = Graph()
    x = graph.add(Concat(axis=1), weight("token", 1, 1, 4), graph.input("x", (1, 2, 4)))
    return ending(graph, dense(graph, "head", graph.add(Reshape(), x, ints(1, -1)), 12, 3))


@pytest.mark.parametrize("graph", [networks.encoder(1), networks.encoder(2), with_class_token()])
def test_a_baked_batch_size_is_replaced_and_restored(graph):
    trainer = Trainer(make_trainable(graph, batch_size=5))
    original = ohai.Model(graph)
    x, _ = batch_for(trainer)
    count = original.inputs[0].shape[0]
    expected = original.predict(x[-count:])[-1]
    np.testing.assert_allclose(trainer.evaluate(x)[-1][-count:], expected, 1e-4, 1e-5)
    restored = ohai.Model(trainer.export_bytes(batch_size=count))
    assert restored.inputs == original.inputs
    np.testing.assert_allclose(restored.predict(x[-count:])[-1], expected, 1e-4, 1e-5)


def first_sample_only():
    graph = Graph()
    x = graph.add(SliceFusion(), graph.input("x", (1, 5)), ints(0, 0), ints(1, 5))
    return ending(graph, dense(graph, "head", x, 5, 3))


def without_gradients():
    graph = Graph()
    x = dense(graph, "body", graph.input("x", (2, 5)), 5, 4)
    x = graph.add(LRN(bias=1.0), graph.add(LRN(bias=1.0), x, name="first"), name="second")
    return ending(graph, dense(graph, "head", activated(graph, x, "SELU", "selu"), 4, 3))


def test_operators_without_a_gradient_are_all_named_and_matter_only_after_a_trained_weight():
    message = r"LRN \(node 'first' and 1 more\), Activation SELU \(node 'selu'\)"
    with pytest.raises(UnsupportedError, match=message):
        make_trainable(without_gradients())
    assert trained_names(make_trainable(without_gradients(), trainable="head.bias")) == {
        "head.bias"
    }


def test_a_layer_without_a_gradient_is_refused_rather_than_frozen():
    graph = Graph()
    layer = Affine(context=(-1, 0, 1), output_dim=6)
    x = graph.add(layer, graph.input("x", (1, 5, 2)), weight("spliced", 6, 4), name="tdnn")
    ending(graph, dense(graph, "head", x, 4, 3))
    with pytest.raises(UnsupportedError, match=r"no gradient for Affine \(node 'tdnn'\)"):
        make_trainable(graph)
    assert trained_names(make_trainable(graph, trainable="head.*")) == {"head.weight", "head.bias"}


def open_length(width=5):
    graph = Graph()
    return ending(graph, dense(graph, "head", graph.input("x", (-1, -1, width)), 5, 3))


def test_open_sizes_come_from_the_arguments(tmp_path):
    make_trainable(ohai.Model(open_length()), tmp_path / "t.ms", input_shapes={"x": (-1, 7, 5)})
    assert [info.shape for info in Trainer(tmp_path / "t.ms").inputs] == [(32, 7, 5), (32, 7)]


MLP = networks.mlp()
REFUSED = {
    "loss": (MLP, {"loss": "hinge"}, InputError, "choose cross_entropy, bce, mse"),
    "optimizer": (MLP, {"optimizer": "lion"}, InputError, "no optimizer 'lion'"),
    "weight": (MLP, {"trainable": ["tail.*"]}, InputError, "'tail.*'.*'head.bias'"),
    "no weight": (MLP, {"trainable": []}, InputError, "no weight to be trained"),
    "output": (MLP, {"output": "y"}, InputError, "the model gives 'head'"),
    "two outputs": (networks.encoder(1, True), {}, InputError, "'states', 'head'; name one"),
    "input": (MLP, {"input_shapes": {"y": (1,)}}, InputError, "the model takes 'x'"),
    "rate": (MLP, {"learning_rate": float("nan")}, InputError, "is nan"),
    "betas": (MLP, {"betas": (0.9, 1)}, InputError, "betas"),
    "batch size": (MLP, {"batch_size": 0}, InputError, "at least 1"),
    "open width": (open_length(-1), {}, InputError, "input_shapes"),
    "batch is cut off": (first_sample_only(), {"batch_size": 4}, UnsupportedError, "batch of 1"),
}


@table(("graph", "options", "error", "message"), REFUSED)
def test_refused(graph, options, error, message):
    with pytest.raises(error, match=message):
        make_trainable(graph, **options)


def test_a_training_model_is_not_wrapped_again():
    with pytest.raises(ModelError, match="already"):
        make_trainable(make_trainable(MLP))


def test_the_only_output_that_fits_needs_no_name():
    graph = networks.mlp()
    graph.outputs.append(next(value for value in graph.values() if value.name == "hidden"))
    assert trained_names(make_trainable(graph, trainable="head.*")) == {"head.weight", "head.bias"}


FUSED_CONSTANTS = {
    "MatMul": (MatMulFusion(), (4, 3)),
    "FullConnection": (FullConnection(has_bias=True, use_axis=True, axis=1), (3, 16)),
    "convolution": (Conv2DFusion(), (3, 1, 1, 4)),
    "transposed convolution": (Conv2dTransposeFusion(), (4, 2, 2, 3)),
    "Scale": (ScaleFusion(axis=-1), (4,)),
}


@table(("op", "shape"), FUSED_CONSTANTS)
def test_trained_constants_stand_apart_in_the_file_and_are_fused_in_the_export(op, shape):
    graph, op = Graph(), op.replace(activation_type=ActivationType.RELU6)
    constants = weight("w", *shape), weight("bias", 4 if len(shape) == 1 else 3)
    ending(graph, graph.add(op, graph.input("x", (2, 2, 2, 4)), *constants, name="y"))
    content = make_trainable(graph, loss="mse")
    for node in read_model(content).graph.nodes:
        assert node.op.primitive != "ScaleFusion"
        assert node.op.primitive != op.primitive or len(node.inputs) == 2
    trainer = Trainer(content)
    x, target = batch_for(trainer)
    trainer.step(x, target)
    (fused,) = read_model(trainer.export_bytes()).graph.nodes
    assert (fused.op.attributes, fused.outputs[0].name) == (op.attributes, "y")
    (expected,) = evaluate(fused, [x, *(weights_of(trainer)[name] for name in ("w", "bias"))])
    np.testing.assert_allclose(trainer.evaluate(x)[0], expected, 1e-4, 1e-6)


@pytest.mark.parametrize(
    "mean", ["y = GlobalAveragePool(c)", "y = ReduceMean<keepdims = 0>(c)"], ids=["pool", "scalar"]
)
def test_a_phone_can_take_the_gradient_of_a_mean(mean):
    """Both need a scalar, and a phone hangs on the empty target of a Reshape to one."""
    text = f"(float[N,3,H,W] x) => (float[] y) {{ c = Conv(x, w) {mean} }}"
    network = ohai.convert(source(text, w=normal(4, 3, 3, 3))).graph
    step = read_model(make_trainable(network, loss="mse")).graph
    assert not analysis.check(step, releases=["2.1", "2.7"])
