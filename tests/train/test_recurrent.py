"""LSTM and GRU layers, from an ONNX model to its exports."""

import numpy as np
import onnxruntime
import pytest
from helpers.engines import numpy_nodes
from helpers.gradients import assert_same_gradient, double, slope
from helpers.networks import assert_same_weights, dense, ending, ints, weight, weights_of
from helpers.onnx_sources import source
from helpers.single_node import normal

import ohai
from ohai.analysis import check
from ohai.format.reader import read_model
from ohai.graph import Graph
from ohai.graph.evaluation import evaluate
from ohai.ops.indexing import Gather
from ohai.ops.recurrent import GRU, LSTM, CustomGRU
from ohai.phone.releases import PHONES
from ohai.train import Trainer, make_trainable

KINDS = {"LSTM": ("LSTM", 0), "GRU": ("GRU", 0), "PyTorch's GRU": ("GRU", 1)}
HIDDEN, WIDTH = 4, 3


def as_double_graph(graph, inputs, replaced):
    """The last output, from the references in double precision."""
    arrays = {v: double(replaced.get(v.name, v.data)) for v in graph.values() if v.data is not None}
    arrays |= dict(zip(graph.inputs, map(double, inputs), strict=True))
    for node in graph.nodes:
        results = evaluate(node, [arrays[value] for value in node.inputs])
        arrays.update(zip(node.outputs, results, strict=True))
    return arrays[graph.outputs[-1]]


def layer_graph(op, output, has_lengths=False, biases=None):
    """The layer between trained ones. Its first states are trained too."""
    graph, count = Graph(), 1 + op.attributes.get("bidirectional", 0)
    x = dense(graph, "first", graph.input("x", (5, 2, 2)), 2, WIDTH)
    rows = (4 if isinstance(op, LSTM) else 3) * HIDDEN
    states = [weight(name, count, 2, HIDDEN) for name in "hc"[: 1 + isinstance(op, LSTM)]]
    shapes = {"w": (rows, WIDTH), "r": (rows, HIDDEN), "b": (2 * rows,)}
    operands = [*(weight(name, count, *shape) for name, shape in shapes.items()), *states]
    if biases is not None:
        operands = [*states, weight("flat", count * rows * (WIDTH + HIDDEN + biases), 1, 1)]
    operands += [ints(3, 0)] * has_lengths
    return ending(graph, graph.add_node(op, [x, *operands], 1 + len(states)).outputs[output])


def assert_central_differences(graph):
    weights = [v for v in graph.values() if v.data is not None and v.data.dtype.kind == "f"]
    names = [value.name for value in weights]
    content = make_trainable(graph, loss="mse", optimizer="momentum", trainable=names)
    trainer = Trainer(content, threads=1)
    x, target = (normal(*info.shape, seed=seed) for seed, info in enumerate(trainer.inputs))
    np.testing.assert_allclose(trainer.evaluate(x)[0], as_double_graph(graph, [x], {}), 1e-4, 1e-6)
    trainer.step(x, target)

    def loss(distances):
        moves = zip(ways.items(), distances, strict=True)
        moved = {value.name: value.data + way * distance for (value, way), distance in moves}
        return np.mean((as_double_graph(graph, [x], moved) - target) ** 2)

    # Along a random direction of each weight, which is as telling as each element and quicker.
    ways = {value: normal(*value.data.shape, seed=9).astype(np.float64) for value in weights}
    state = weights_of(trainer)
    actual = [(state[f"moments.{value.name}"] * way).sum() for value, way in ways.items()]
    assert_same_gradient(np.array(actual), slope(loss, np.zeros(len(ways))))


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("output", [0, 1, 2])
@pytest.mark.parametrize("biases", [None, 0, 1, 2], ids=["ONNX", "0", "1", "2"])
def test_lstm_gradients(biases, output, bidirectional):
    assert_central_differences(
        layer_graph(LSTM(bidirectional=bidirectional), output, False, biases)
    )


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("output", [0, 1])
@pytest.mark.parametrize("has_lengths", [False, True])
@pytest.mark.parametrize("resets_after", [0, 1])
def test_gru_gradients(resets_after, has_lengths, output, bidirectional):
    op = GRU(bidirectional=bidirectional, linear_before_reset=resets_after)
    assert_central_differences(layer_graph(op, output, has_lengths))


def test_the_custom_gru_trains():
    graph, shapes = Graph(), {"w": (12, 3), "r": (12, 4), "b1": (12,), "b2": (12,), "h": (2, 4)}
    operands = (weight(name, *shape) for name, shape in shapes.items())
    ending(graph, graph.add(CustomGRU(), graph.input("x", (5, 2, 3)), *operands))
    trainer, x = Trainer(make_trainable(graph, loss="mse")), normal(5, 2, 3)
    np.testing.assert_allclose(trainer.evaluate(x)[0], ohai.Model(graph).predict(x)[0], 1e-4, 1e-6)
    assert trainer.step(x, np.zeros((5, 2, 4))) > trainer.step(x, np.zeros((5, 2, 4)))


def classifier(kind, direction="forward", has_lengths=False, sizes=("N", "T")):
    """As PyTorch exports a batch-first layer whose last state goes to a dense one."""
    (name, resets_after), (batch, steps) = KINDS[kind], sizes
    count, rows = 1 + (direction == "bidirectional"), (4 if name == "LSTM" else 3) * HIDDEN
    attributes = f'hidden_size={HIDDEN}, direction="{direction}"'
    attributes += ", linear_before_reset=1" * resets_after
    inputs = f"float[{batch},{steps},{WIDTH}] x" + f", int32[{batch}] l" * has_lengths
    text = f"""({inputs}) => (float[] s) {{
        t = Transpose<perm=[1,0,2]>(x)
        y, h = {name}<{attributes}>(t, w, r, b{", l" * has_lengths})
        top = ReduceSum<keepdims=0>(y, axes)
        both = Add(top, h)
        moved = Transpose<perm=[1,0,2]>(both)
        rows = Flatten(moved)
        s = MatMul(rows, head) }}"""
    shapes = {"w": (count, rows, WIDTH), "r": (count, rows, HIDDEN), "b": (count, 2 * rows)}
    shapes["head"] = (count * HIDDEN, 3)
    weights = {key: normal(*shape, seed=len(key)) / 2 for key, shape in shapes.items()}
    return source(text, axes=np.int64([0]), **weights)


def converted(model):
    return ohai.convert(model).graph


def data(has_lengths, batch=5, steps=6):
    lengths = np.int32([steps, 1, 4, 2, steps])[:batch]
    return [normal(batch, steps, WIDTH), *[lengths] * has_lengths], np.arange(batch) % 3


@pytest.mark.parametrize(
    ("direction", "has_lengths"), [("forward", False), ("reverse", False), ("bidirectional", True)]
)
@pytest.mark.parametrize("kind", KINDS)
def test_a_converted_model_trains_resumes_and_exports(kind, direction, has_lengths):
    model, (inputs, labels) = classifier(kind, direction, has_lengths), data(has_lengths)
    trainer = Trainer(make_trainable(converted(model), learning_rate=0.02, batch_size=2), threads=1)
    feeds = dict(zip("xl", inputs, strict=False))
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    np.testing.assert_allclose(trainer.evaluate(*inputs)[0], expected, 1e-4, 1e-5)

    losses = trainer.fit(*inputs, labels, epochs=4, shuffle=False)
    assert losses[-1] < losses[0]
    resumed = Trainer(trainer.export_bytes(inference_only=False), threads=1)
    assert resumed.step(*inputs, labels) == trainer.step(*inputs, labels)
    assert_same_weights(resumed, weights_of(trainer))

    (scores,) = trainer.evaluate(*inputs)
    for quantize, tolerance in (False, 1e-5), ("weights", 0.1), ("full", 0.2):
        content = trainer.export_bytes(quantize=quantize)
        exported = ohai.Model(content, threads=1)
        assert [info.name for info in exported.outputs] == ["s"]
        np.testing.assert_allclose(exported.predict(*inputs)[0], scores, atol=tolerance)
        graph = read_model(content).graph
        assert [f for f in check(graph, releases=PHONES) if f.severity != "warning"] == []
        stored = [v.data for part in (graph, *graph.subgraphs) for v in part.values()]
        matrices = [data for data in stored if data is not None and data.ndim > 1]
        matrices = [data for data in matrices if min(data.shape[-2:]) >= WIDTH]
        assert {data.dtype.name for data in matrices} == {"int8" if quantize else "float32"}


@pytest.mark.parametrize("kind", KINDS)
def test_the_sizes_that_a_model_was_converted_for_do_not_bind_it(kind):
    fixed, free = (
        Trainer(make_trainable(converted(classifier(kind, "bidirectional", sizes=sizes))))
        for sizes in ((1, 6), ("N", "T"))
    )
    inputs, labels = data(False)
    for _ in range(3):
        assert fixed.step(*inputs, labels) == pytest.approx(free.step(*inputs, labels), 1e-4)


def test_a_tagger_that_was_converted_for_one_sequence_trains_at_other_lengths():
    def tagger(batch, steps):
        text = f"""(float[{batch},{steps},{WIDTH}] x) => (float[] s) {{
            t = Transpose<perm=[1,0,2]>(x) y = LSTM<hidden_size={HIDDEN}>(t, w, r)
            q = Squeeze(y, axes) u = Transpose<perm=[1,0,2]>(q) s = MatMul(u, head) }}"""
        shapes = {"w": (1, 4 * HIDDEN, WIDTH), "r": (1, 4 * HIDDEN, HIDDEN), "head": (HIDDEN, 3)}
        weights = {key: normal(*shape) / 2 for key, shape in shapes.items()}
        return Trainer(make_trainable(converted(source(text, axes=np.int64([1]), **weights))))

    fixed, free = tagger(1, 6), tagger("N", "T")
    for steps in 12, 5:
        batch = normal(3, steps, WIDTH), np.arange(3 * steps).reshape(3, steps) % 3
        assert fixed.step(*batch) == pytest.approx(free.step(*batch), 1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_what_lies_beyond_a_length_is_not_learned_from(kind):
    content = make_trainable(converted(classifier(kind, "bidirectional", True)), optimizer="sgd")
    short, padded = Trainer(content), Trainer(content)
    (x, _), labels = data(True)
    short.step(x[:, :3], [3] * 5, labels)
    padded.step(x, [3] * 5, labels)
    assert_same_weights(padded, weights_of(short), 1e-4)


def test_an_lstm_is_trained_by_a_phones_own_primitives_and_a_gru_is_reported():
    def refused(kind):
        graph = read_model(make_trainable(converted(classifier(kind, "bidirectional")))).graph
        findings = check(graph, releases=PHONES)
        return {finding.operator for finding in findings if finding.severity != "warning"}

    assert refused("LSTM") == set()
    assert any("GRUGrad" in operator for operator in refused("GRU"))


def test_a_frozen_layer_runs_on_kernels():
    graph = layer_graph(LSTM(), 0)
    last = graph.add(Gather(), graph.outputs[0], ints(-1), ints(0))
    trainer = Trainer(
        make_trainable(ending(graph, dense(graph, "head", last, 4, 3)), trainable="head.*")
    )
    x, labels = normal(5, 2, 2), np.zeros(trainer.inputs[1].shape, int)
    expected = as_double_graph(graph, [x], {})
    np.testing.assert_allclose(trainer.predict(x, labels)[0], expected, 1e-4, 1e-6)
    assert numpy_nodes(trainer, lambda: trainer.predict(x, labels)) == []


def test_the_last_cell_of_an_lstm_with_lengths():
    text = """(float[T,N,3] x, int32[N] l) => (float[] c) {
        y, h, c = LSTM<hidden_size=4, direction="bidirectional">(x, w, r, "", l) }"""
    model = source(text, w=normal(2, 16, 3), r=normal(2, 16, 4))
    trainer = Trainer(
        make_trainable(converted(model), loss="mse", input_shapes={"x": (6, 3, 3), "l": (3,)})
    )
    x, lengths, target = normal(6, 3, 3), np.int32([6, 1, 4]), np.zeros((2, 3, 4))
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (expected,) = session.run(None, {"x": x, "l": lengths})
    losses = [trainer.step(x, lengths, target) for _ in range(2)]
    assert losses[1] < losses[0] == pytest.approx(np.mean(expected**2), 1e-5)
