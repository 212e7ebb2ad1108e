import numpy as np
import pytest
from helpers.layers import assert_close, nchw
from helpers.single_node import normal, onnx_result

import ohai
from ohai.errors import ModelError, UnsupportedError
from ohai.graph import Format, Graph, Quantization, TensorType, Value, dtypes
from ohai.normalize import normalize, require_supported
from ohai.ops import registry
from ohai.ops.activation import PReLUFusion
from ohai.ops.arithmetic import AddFusion, SubFusion
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.matmul import MatMulFusion
from ohai.ops.normalization import InstanceNorm
from ohai.ops.quantization import DynamicQuant, QuantDTypeCast
from ohai.ops.unary import Cast, Neg


def declare(value, dtype, scale=None, zero_point=0):
    value.type = TensorType(np.dtype(dtype), value.type.shape if value.type else ())
    value.quantization = scale and Quantization.per_tensor(scale, zero_point)
    return value


def quantized(data, scales, axis=0):
    scales = np.float32(scales)
    return Value(
        "w", data=data, quantization=Quantization(scales, np.zeros_like(scales, "i"), axis)
    )


def ints(*values):
    return Graph.constant(values, "int32")


def kinds(graph):
    return [type(node.op).__name__ for node in graph.nodes]


def check(graph, *arrays):
    """The normal form's operators and the model's results, after checks that hold for any graph."""
    before = graph.nodes
    result = normalize(graph)
    assert graph.nodes == before
    assert (result.inputs, result.outputs) == (graph.inputs, graph.outputs)
    assert {node.name for node in before} <= {node.name for node in result.nodes}
    assert normalize(result).nodes == result.nodes
    return kinds(result), *ohai.Model(graph).predict(*arrays)


def test_a_float_graph_keeps_its_very_nodes_and_variables():
    graph = Graph()
    variable = Value("v", data=normal(2), is_variable=True)
    graph.outputs = [graph.add(AddFusion(), graph.input("x", (2,)), variable)]
    assert normalize(graph).nodes == graph.nodes


def test_a_quantized_weight_is_dequantized_once_for_all_its_users():
    graph = Graph()
    w = quantized(np.int8([[1, 2], [3, 4]]), [1, 10], axis=1)
    graph.outputs = [
        graph.add(MatMulFusion(), graph.add(MatMulFusion(), graph.input("x", (1, 2)), w), w)
    ]
    operators, y = check(graph, [[1, 0]])
    assert operators == ["Dequantize", "MatMulFusion", "MatMulFusion"]
    assert y.tolist() == [[61, 820]]


@pytest.mark.parametrize("scales", [[0.5], [7, 0.5]])
def test_gather_from_a_quantized_table_gives_floats(scales):
    graph = Graph()
    table = quantized(np.int8([[1, 2], [3, 4]]), scales)
    graph.outputs = [graph.add(Gather(), table, graph.input("ids", (1,), "int32"), ints(0))]
    assert check(graph, [1])[1].tolist() == [[1.5, 2]]


def test_an_int8_convolution_matches_onnxruntime():
    rng = np.random.default_rng(0)
    x, w = (rng.integers(-127, 128, shape, np.int8) for shape in ((1, 5, 5, 3), (4, 3, 3, 3)))
    bias, scales = rng.integers(-9999, 9999, 4, np.int32), np.float32([0.01, 0.02, 0.005, 0.013])
    graph = Graph()
    q = declare(graph.input("x", x.shape), "int8", 0.03, 5)
    op = Conv2DFusion(pad_list=(1, 1, 1, 1))
    y = graph.add(op, q, quantized(w, scales), quantized(bias, scales * 0.03))
    graph.outputs = [declare(y, "int8", 0.17, -9)]
    operators, y = check(graph, x)
    assert operators == ["Dequantize"] * 3 + ["Conv2DFusion", "Quantize"]
    x_side = nchw(x), np.float32(0.03), np.int8(5)
    w_side = nchw(w), scales, np.zeros(4, np.int8)
    y_side = np.float32(0.17), np.int8(-9)
    expected = onnx_result("QLinearConv", *x_side, *w_side, *y_side, bias, pads=(1, 1, 1, 1))
    assert np.array_equal(nchw(y), expected)


@pytest.mark.parametrize(
    ("second_scale", "operators", "expected"),
    [(1, ["Concat"], [3, 4]), (2, ["Dequantize", "Dequantize", "Concat", "Quantize"], [3, 8])],
)
def test_movement_stays_on_the_integers_only_within_one_grid(second_scale, operators, expected):
    graph = Graph()
    a = declare(graph.input("a", (1,)), "int8", 1)
    b = declare(graph.input("b", (1,)), "int8", second_scale)
    graph.outputs = [declare(graph.add(Concat(), a, b), "int8", 1)]
    found, y = check(graph, [3], [4])
    assert (found, y.tolist()) == (operators, expected)


def test_stray_parameters_on_a_permutation_are_ignored():
    graph = Graph()
    x = declare(graph.input("x", (1, 2)), "int8", 0.5)
    moved = graph.add(Transpose(), x, quantized(np.int32([1, 0]), [0.5]))
    graph.outputs = [declare(moved, "int8", 0.5)]
    operators, y = check(graph, [[3, 4]])
    assert (operators, y.tolist()) == (["Transpose"], [[3], [4]])


def test_parameters_follow_a_shift_and_a_move_that_do_not_repeat_them():
    graph = Graph()
    x = declare(graph.input("x", (2,)), "uint8", 0.5, 100)
    shifted = declare(graph.add(QuantDTypeCast(dst_t=32), x), "int8")
    moved = declare(graph.add(Transpose(), shifted, ints(0)), "int8")
    graph.outputs = [graph.add(QuantDTypeCast(dst_t=43), moved)]
    operators, y = check(graph, [0, 255])
    assert (operators, y.tolist()) == (["QuantDTypeCast", "Transpose", "Dequantize"], [-50, 77.5])


@pytest.mark.parametrize(
    ("source", "target", "x", "expected"),
    [
        (("float32",), ("uint8", 0.5, 10), [-9, 1.3], [0, 13]),
        (("int8", 0.5, 1), ("float32",), [-3, 5], [-2, 2]),
        (("int8", 0.5, 1), ("float16",), [-3, 5], [-2, 2]),
        (("int8", 0.5, 1), ("int8", 2, -1), [-3, 9], [-2, 1]),
    ],
)
def test_quant_dtype_cast(source, target, x, expected):
    graph = Graph()
    op = QuantDTypeCast(dst_t=dtypes.to_id(np.dtype(target[0])))
    graph.outputs = [declare(graph.add(op, declare(graph.input("x", (2,)), *source)), *target)]
    _, y = check(graph, x)
    assert (y.dtype, y.tolist()) == (target[0], expected)


def test_a_cast_to_integers_without_parameters_is_refused():
    graph = Graph()
    x = declare(graph.input("x", (2,)), "int8", 0.5)
    graph.outputs = [graph.add(QuantDTypeCast(dst_t=33), x, name="widen")]
    with pytest.raises(ModelError, match=r"node 'widen'.*has no scale and zero point"):
        ohai.Model(graph)


def test_dynamic_parameters_travel_with_their_tensor():
    graph = Graph()
    q = graph.add(DynamicQuant(), graph.input("x", (1, 3)))
    graph.outputs = [graph.add(MatMulFusion(), q, quantized(np.int8([[1], [2], [4]]), [0.5]))]
    operators, y = check(graph, [[0, 100.8, 510]])
    assert operators == ["DynamicQuant", "DynamicDequantize", "Dequantize", "MatMulFusion"]
    assert_close(y, [[100 + 2 * 510]])


def test_float16_is_kept_at_the_edges_and_widened_between():
    graph = Graph()
    x, large = graph.input("x", (1,), "float16"), Graph.constant([4096], "float16")
    y = graph.add(SubFusion(), graph.add(AddFusion(), x, large), large)
    graph.outputs = [declare(y, "float16"), graph.add(Neg(), y)]
    _, y, negated = check(graph, [0.5])
    assert (y.dtype, y.tolist(), negated.tolist()) == (np.float16, [0.5], [-0.5])


def test_an_explicit_cast_to_float16_rounds():
    graph = Graph()
    x = graph.input("x", (1,))
    graph.outputs = [graph.add(SubFusion(), x, graph.add(Cast(), x, ints(42)))]
    assert check(graph, [4096.5])[1].tolist() == [0.5]


def test_subgraphs_are_normalized():
    graph, branch = Graph(), Graph()
    branch.outputs = [branch.add(Neg(), quantized(np.int8([1]), [2]))]
    graph.subgraphs = [branch]
    assert kinds(normalize(graph).subgraphs[0]) == ["Dequantize", "Neg"]


@pytest.mark.parametrize(
    ("label", "permutation", "channel_axis"),
    [
        (Format.NHWC, (0, 1, 2, 3), 3),
        (Format.NCHW, (0, 1, 3, 2), 1),
        (Format.NHWC, (0, 3, 1, 2), 1),
        (Format.NCHW, (0, 2, 3, 1), 3),
    ],
)
def test_the_propagated_label_finds_the_channels(label, permutation, channel_axis):
    x, gamma, beta = normal(1, 3, 3, 3), normal(3), normal(3, seed=1)
    graph = Graph()
    moved = graph.add(Transpose(), graph.input("x", x.shape, format=label), ints(*permutation))
    moved = graph.add(Neg(), moved)
    parameters = [graph.constant(gamma), graph.constant(beta)]
    graph.outputs = [
        graph.add(InstanceNorm(epsilon=1e-5), moved, *parameters),
        graph.add(PReLUFusion(), moved, parameters[0]),
    ]
    normed, rectified = (np.moveaxis(y, channel_axis, 1) for y in check(graph, x)[1:])
    planar = np.moveaxis(-x.transpose(permutation), channel_axis, 1)
    assert_close(normed, onnx_result("InstanceNormalization", planar, gamma, beta))
    assert_close(rectified, onnx_result("PRelu", planar, gamma.reshape(3, 1, 1)))


def test_unsupported_operators_are_listed_together():
    graph, branch = Graph(), Graph()
    graph.subgraphs = [branch]
    for name in ("first", "second"):
        graph.add(registry.create("Mfcc", {}), name=name)
    branch.add(registry.create("Custom", {"type": "Odd\n"}), name="third")
    with pytest.raises(UnsupportedError) as refusal:
        require_supported(graph)
    assert str(refusal.value) == (
        "the model uses operators that ohai lacks: "
        "Mfcc (node 'first' and 1 more), Custom 'Odd\\n' (node 'third')"
    )
