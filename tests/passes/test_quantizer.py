import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ohai
from ohai.converter.calibration import calibrate
from ohai.errors import ConfigError
from ohai.format.reader import read_model
from ohai.format.writer import write_model
from ohai.graph import Graph, QuantType, Value
from ohai.ops.attributes import ActivationType
from ohai.ops.registry import create
from ohai.passes.quantizer import quantize_dynamic, quantize_full, quantize_weights, to_float16


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def add(graph, primitive, *inputs, name="", **fields):
    values = [
        each if isinstance(each, Value) else graph.constant(each, name=f"{name}.{position}")
        for position, each in enumerate(inputs)
    ]
    return graph.add(create(primitive, fields), *values, name=name)


def convolve(graph, x, weights, name, **fields):
    window = {
        "kernel_size": weights.shape[1:3],
        "stride": (1, 1),
        "dilation": (1, 1),
        "pad_mode": 1,
    }
    bias = normal(len(weights))
    return add(
        graph, "Conv2DFusion", x, weights, bias, name=name, **window, **{"group": 1} | fields
    )


def cnn():
    graph = Graph()
    x = graph.input("image", (2, 8, 8, 3))
    x = convolve(graph, x, normal(8, 3, 3, 3), "stem", activation_type=ActivationType.RELU)
    y = convolve(graph, x, normal(8, 3, 3, 1) / 3, "depthwise", group=8)
    y = convolve(graph, y, normal(8, 1, 1, 4) / 2, "grouped", group=2)
    y = add(graph, "Activation", add(graph, "AddFusion", x, y), activation_type=ActivationType.RELU)
    x = add(graph, "Concat", x, y, axis=3)
    x = add(graph, "MaxPoolFusion", x, kernel_size=(2, 2), strides=(2, 2), pad=(0,) * 4)
    x = add(graph, "AvgPoolFusion", x, global_=True)
    x = add(graph, "Flatten", add(graph, "Transpose", x, np.int32([0, 3, 1, 2])))
    graph.outputs = [add(graph, "MatMulFusion", x, normal(16, 10), normal(10), name="scores")]
    return graph, [normal(2, 8, 8, 3)]


def language_model():
    graph = Graph()
    table = graph.constant(normal(30, 16), name="table")
    x = add(graph, "Gather", table, graph.input("ids", (5,), "int32"), np.int32([0]), name="embed")
    first = add(graph, "MatMulFusion", x, normal(16, 16), normal(16), name="first")
    second = add(graph, "MatMulFusion", x, normal(16, 16).T.copy(), name="second")
    x = add(graph, "AddFusion", first, second)
    graph.outputs = [add(graph, "MatMulFusion", x, table, name="scores", transpose_b=True)]
    return graph, [np.int32([3, 29, 0, 3, 7])]


def error_of(quantized, graph, inputs):
    """Through a file, as a share of the largest float result."""
    (want,) = ohai.Model(graph).predict(*inputs)
    (got,) = ohai.Model(write_model(quantized)).predict(*inputs)
    return np.abs(got - want).max() / np.abs(want).max()


def constants(graph):
    return {value.name: value for value in graph.values() if value.data is not None}


def quantized_names(graph):
    return {name for name, value in constants(graph).items() if value.quantization}


def float_primitives(graph):
    return [node.op.primitive for node in graph.nodes if node.quant_type == QuantType.NONE]


def calibrated(graph, inputs, **options):
    return quantize_full(graph, calibrate(graph, [inputs]), **options)


METHODS = {
    "float16": (lambda graph, _: to_float16(graph), 1e-3),
    "16 bits": (lambda graph, _: quantize_weights(graph, 16), 1e-4),
    "8 bits": (lambda graph, _: quantize_weights(graph), 0.02),
    "5 bits": (lambda graph, _: quantize_weights(graph, 5, symmetric=True), 0.2),
    "dynamic": (lambda graph, _: quantize_dynamic(graph), 0.03),
    "full": (calibrated, 0.04),
    "full per tensor": (lambda graph, x: calibrated(graph, x, per_channel=False), 0.04),
}


@pytest.mark.parametrize("network", [cnn, language_model])
@pytest.mark.parametrize("method", METHODS)
def test_results_stay_close_and_the_source_is_untouched(network, method):
    graph, inputs = network()
    before = write_model(graph)
    quantize, tolerance = METHODS[method]
    quantized = quantize(graph, inputs)
    assert 0 < error_of(quantized, graph, inputs) < tolerance
    assert write_model(graph) == before
    assert [v.name for v in quantized.inputs + quantized.outputs] == [
        graph.inputs[0].name,
        "scores",
    ]


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8, 11, 16])
def test_each_weight_is_within_half_a_step_of_its_own_channels_grid(bits, symmetric):
    weights = normal(40, 4) * np.float32([1, 100, 0.01, 0])
    graph = Graph()
    graph.outputs = [add(graph, "MatMulFusion", graph.input("x", (1, 40)), weights, name="fc")]
    content = write_model(quantize_weights(graph, bits, symmetric=symmetric, block_size=0))
    stored = constants(read_model(content).graph)["fc.1"]
    step = 2 * np.abs(weights).max(0) / (2**bits - 2)
    assert (np.abs(stored.quantization.dequantize(stored.data) - weights) <= step * 0.51).all()
    assert not symmetric or not stored.quantization.zero_point.any()


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, {"stem.1", "depthwise.1", "grouped.1", "scores.1"}),
        ({"min_size": 100}, {"stem.1", "scores.1"}),
        ({"min_channels": 9}, {"scores.1"}),
        ({"skip": ["stem", "grouped"]}, {"depthwise.1", "scores.1"}),
    ],
)
def test_which_weights_are_quantised(options, names):
    assert quantized_names(quantize_weights(cnn()[0], **options)) == names


def test_every_constant_takes_variables_and_other_readers_but_not_infinities():
    graph = Graph()
    state = Value("state", data=normal(3, 4), is_variable=True)
    x = add(graph, "AddFusion", graph.input("x", (3, 4)), state)
    graph.outputs = [add(graph, "Maximum", x, np.full((3, 4), -np.inf, np.float32), name="mask")]
    assert not quantized_names(quantize_weights(graph))
    quantized = quantize_weights(graph, per_channel=False, every_constant=True)
    assert quantized_names(quantized) == {"state"}
    assert not constants(quantized)["state"].quantization.per_channel
    assert error_of(quantized, graph, [normal(3, 4)]) < 0.01


def test_a_weight_whose_readers_disagree_on_the_channels_gets_one_scale():
    graph = Graph()
    tied = graph.constant(normal(6, 6), name="tied")
    x = add(graph, "MatMulFusion", graph.input("x", (2, 6)), tied)
    graph.outputs = [add(graph, "MatMulFusion", x, tied, transpose_b=True)]
    assert not constants(quantize_weights(graph))["tied"].quantization.per_channel
    assert not quantized_names(quantize_dynamic(graph))


def test_float16_leaves_what_it_cannot_hold():
    graph = Graph()
    x = graph.input("x", (1, 2))
    graph.outputs = [add(graph, "MatMulFusion", x, normal(2, 2), np.float32([1e6, 0]), name="fc")]
    assert [value.data.dtype for value in constants(to_float16(graph)).values()] == ["f2", "f4"]


def test_dynamic_products_share_one_quantised_operand():
    quantized = quantize_dynamic(language_model()[0])
    assert [node.op.primitive for node in quantized.nodes].count("DynamicQuant") == 2
    assert quantized_names(quantized) == {"table", "first.1", "second.1"}


def test_a_convolutional_network_is_int8_from_end_to_end():
    quantized = calibrated(*cnn())
    assert float_primitives(quantized) == ["QuantDTypeCast"] * 2
    grids = {name: value.quantization for name, value in constants(quantized).items()}
    assert [grids[f"{n}.1"].scale.size for n in ("stem", "depthwise", "grouped")] == [8, 8, 1]
    assert not grids["stem.1"].zero_point.any()
    input_scale = quantized.nodes[0].outputs[0].quantization.scale
    assert_allclose(grids["stem.2"].scale, grids["stem.1"].scale * input_scale)
    names = [value.name for value in quantized.values() if value.data is None]
    assert len(names) == len(set(names))


def test_a_skipped_node_runs_in_float_between_casts():
    graph, inputs = cnn()
    quantized = calibrated(graph, inputs, skip=["depthwise"])
    assert float_primitives(quantized).count("QuantDTypeCast") == 4
    assert constants(quantized)["depthwise.1"].data.dtype == np.float32
    assert error_of(quantized, graph, inputs) < 0.04


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_integer_inputs_and_outputs(dtype):
    graph, (x,) = cnn()
    model = ohai.Model(write_model(calibrated(graph, [x], io_dtype=dtype)))
    assert [(t.name, t.dtype) for t in model.inputs + model.outputs] == [
        ("image", dtype),
        ("scores", dtype),
    ]
    grid, bounds = model.graph.inputs[0].quantization, np.iinfo(dtype)
    q = np.rint(x / grid.scale + grid.zero_point).clip(bounds.min, bounds.max).astype(dtype)
    got = model.graph.outputs[0].quantization.dequantize(model.predict(q)[0])
    (want,) = ohai.Model(graph).predict(x)
    assert_allclose(got, want, atol=0.04 * np.abs(want).max())


def test_a_large_bias_beside_tiny_weights_does_not_overflow():
    graph = Graph()
    x = graph.input("x", (3, 4))
    weights = normal(4, 2) * np.float32([1e-9, 0])
    graph.outputs = [add(graph, "MatMulFusion", x, weights, np.float32([50, -20]))]
    inputs = [normal(3, 4)]
    assert error_of(calibrated(graph, inputs), graph, inputs) < 0.01


@pytest.mark.parametrize(
    ("primitive", "operands", "fields"),
    [
        ("Activation", [], {"activation_type": ActivationType.SIGMOID}),
        ("AvgPoolFusion", [], {"global_": True}),
        ("AddFusion", [normal(2, 1, 1, 4)], {}),
    ],
)
def test_nodes_that_upstream_gets_wrong_in_int8_stay_float(primitive, operands, fields):
    graph = Graph()
    x = convolve(graph, graph.input("x", (2, 17, 17, 3)), normal(4, 1, 1, 3), "conv")
    graph.outputs = [add(graph, primitive, x, *operands, **fields)]
    assert float_primitives(calibrated(graph, [normal(2, 17, 17, 3)]))[-1] == primitive


def test_without_ranges_nothing_changes():
    graph, _ = cnn()
    assert_array_equal(write_model(quantize_full(graph, {})), write_model(graph))


BAD_OPTIONS = {
    "1 to 16 bits, not 17": lambda graph: quantize_weights(graph, 17),
    "not 6 and 32": lambda graph: quantize_weights(graph, 6, block_size=32),
    "not 4 and 24": lambda graph: quantize_weights(graph, 4, block_size=24),
    "2 to 16 bits, not 1": lambda graph: quantize_weights(graph, 1, symmetric=True),
    "no node 'stme'": lambda graph: quantize_dynamic(graph, skip=["stme"]),
    "not int16": lambda graph: quantize_full(graph, {}, io_dtype="int16"),
    "'image' has no finite range": lambda graph: quantize_full(graph, {}, io_dtype="int8"),
    "2 to 1 is not a range": lambda graph: quantize_full(graph, {graph.inputs[0]: (2, 1)}),
}


@pytest.mark.parametrize("message", BAD_OPTIONS)
def test_bad_options(message):
    with pytest.raises(ConfigError, match=message):
        BAD_OPTIONS[message](cnn()[0])
