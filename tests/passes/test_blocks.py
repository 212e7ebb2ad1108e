"""Weights with a scale for each block: quantising them, and finding them in a file."""

import numpy as np
import pytest
from helpers.patterns import Sketch
from helpers.single_node import normal, table
from numpy.testing import assert_allclose, assert_array_equal

import ohai
from ohai import phone
from ohai.analysis import summarize
from ohai.format import blocks
from ohai.format.writer import save_model, write_model
from ohai.graph import Value
from ohai.ops.attributes import ActivationType
from ohai.passes.quantizer import quantize_weights


def layer(weights, transposed=False):
    g = Sketch()
    x = g.input((-1, weights.shape[transposed]))
    return g.returning(g("MatMulFusion", x, weights, transpose_b=transposed))


def weights_of(content, depth):
    return ohai.Model(content).predict(np.eye(depth, dtype="float32"))[0]


@pytest.mark.parametrize("magnitude", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("bits", "size", "transposed"), [(4, None, False), (4, 16, True), (8, 64, False)]
)
def test_each_weight_is_within_a_step_of_its_own_block(bits, size, transposed, magnitude):
    weights = normal(256, 300) * np.float32(magnitude)
    weights[:64] /= 100
    weights[64:128, 0] = 0
    graph = layer(weights.T.copy() if transposed else weights, transposed)
    content = write_model(quantize_weights(graph, bits, block_size=size))
    errors = abs(weights_of(content, 256) - weights).reshape(-1, size or 32, 300)
    steps = abs(weights).reshape(errors.shape).max(1, keepdims=True) / 2 ** (bits - 1)
    assert (errors <= 1.1 * steps).all()
    assert errors.sum() < 0.27 * steps.sum() * errors.shape[1]
    most_bits = bits + 32 / (size or 32) + 0.5
    assert 8 * len(content) < most_bits * weights.size
    assert 8 * ohai.memory_needs(content, shapes=[(1, 256)]).weights < most_bits * weights.size


def test_a_table_that_is_also_a_layer_is_stored_once():
    g, words = Sketch(), Value("words", data=normal(2000, 64))
    rows = g("Gather", words, g.input((1, -1), "int32"), [0])
    graph = g.returning(rows, g("MatMulFusion", rows, words, transpose_b=True))
    content = write_model(quantize_weights(graph, 4))
    assert 8 * len(content) < 5 * words.data.size
    rows, scores = ohai.Model(content).predict(np.arange(2000, dtype="int32")[None])
    assert_allclose(rows[0], words.data, atol=0.6)
    assert_allclose(scores[0, :5], rows[0, :5] @ rows[0].T, atol=1e-4)


@pytest.mark.parametrize("stretch", [1, 8])
def test_a_table_of_rotations_stays_exact(stretch):
    turns = np.arange(256)[:, None] / stretch * 1e5 ** -np.linspace(0, 1, 32)
    g = Sketch()
    places = g.input((256,), "int32")
    waves = [wave(turns, dtype="float32") for wave in (np.cos, np.sin)]
    graph = quantize_weights(g.returning(*(g("Gather", w, places, [0]) for w in waves)), 4)
    assert_array_equal(ohai.Model(graph).predict(np.arange(256, dtype="int32")), waves)


def test_rows_that_blocks_do_not_divide_have_a_scale_each():
    (node,) = quantize_weights(layer(normal(40, 7)), 4).nodes
    assert node.inputs[1].quantization.scale.size == 7


@pytest.mark.parametrize("bits", [4, 8])
def test_a_summary_counts_weights_and_not_bytes(bits, tmp_path):
    save_model(quantize_weights(layer(normal(64, 100)), bits, block_size=32), tmp_path / "net.ms")
    assert 6400 <= summarize(tmp_path / "net.ms").parameters < 6700


def test_a_phone_is_warned_of_the_cost():
    (finding,) = phone.check(quantize_weights(layer(normal(32, 7)), 4))
    assert "decodes its blocks of weights in every run" in finding.message


def with_constant(data):
    return lambda node: node.replace(inputs=[node.inputs[0], Value(data=data)])


@table(
    ("role", "change"),
    {
        "other places": ("shifted", with_constant(np.float32([[16], [1]]))),
        "other levels": ("levels", with_constant(np.float32(8))),
        "other blocks": ("blocks", with_constant(np.int32([0, 1, 1, -1]))),
        "a zero for each place": ("centred", with_constant(normal(2, 1))),
        "one scale": ("scaled", with_constant(normal(1, 1, 1, 1))),
        "an activation": (
            "scaled",
            lambda node: node.replace(op=node.op.replace(activation_type=ActivationType.RELU)),
        ),
    },
)
def test_a_lookalike_is_not_taken_for_blocks(role, change):
    graph = quantize_weights(layer(normal(32, 2100)), 4)
    matrix = graph.nodes[-1].inputs[1]
    assert blocks.recognised(graph, matrix)
    graph.insert(change(next(node for node in graph.nodes if node.name.endswith(f"/{role}"))))
    assert blocks.recognised(graph, matrix) is None
