"""Quantised, float16 and sparse tensors: what they compute, and that they stay small."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from helpers.tflite_sources import Net, check, options

import ohai
from ohai.graph import QuantType

RANDOM = np.random.default_rng(0)
CONV = options("Conv2D", strideH=1, strideW=1, fusedActivationFunction=1)


def levels(shape, dtype="int8"):
    bounds = np.iinfo(dtype)
    return RANDOM.integers(bounds.min + 1, bounds.max + 1, shape).astype(dtype)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def primitives(conversion):
    return [node.op.primitive for node in conversion.graph.nodes]


def layer(net, x, shape, scale, dtype="int8", axis=0):
    """The inputs of a layer whose first has this `scale`. uint8 has no scales by channel."""
    count = shape[axis]
    scales = np.float32(0.002 if dtype == "uint8" else RANDOM.uniform(0.001, 0.003, count))
    w = net.constant(levels(shape, dtype), (scales, 121 * (dtype == "uint8"), axis))
    bias = RANDOM.integers(-3000, 3000, count).astype(np.int32)
    return [x, w, net.constant(bias, (scales * np.float32(scale), 0))]


@pytest.mark.parametrize(("dtype", "zero"), [("int8", 0), ("uint8", 128)])
def test_a_quantised_network_stays_in_integers_from_end_to_end(dtype, zero):
    net, first, second = Net(), (0.02, zero - 3), (0.05, zero - 20)
    x = net.input((-1, 6, 6, 8), dtype, first, "image")
    y = net.add("PAD", [x, net.constant([[0, 0], [1, 1], [1, 1], [0, 0]])], None, dtype, first)
    valid = options("Conv2D", strideH=1, strideW=1, padding=1, fusedActivationFunction=1)
    y = net.add("CONV_2D", layer(net, y, (8, 3, 3, 8), 0.02, dtype), valid, dtype, second)
    depthwise = options("DepthwiseConv2D", strideH=1, strideW=1, depthMultiplier=1)
    inputs = layer(net, y, (1, 3, 3, 8), 0.05, dtype, axis=3)
    y = net.add("DEPTHWISE_CONV_2D", inputs, depthwise, dtype, second)
    y = net.add("ADD", [y, x], options("Add"), dtype, second)
    pool = options("Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    y = net.add("MAX_POOL_2D", [y], pool, dtype, second)
    dense = layer(net, y, (10, 72), 0.05, dtype)
    net.returning(net.add("FULLY_CONNECTED", dense, options("FullyConnected"), dtype, (0.1, zero)))

    conversion = check(net, *([levels((n, 6, 6, 8), dtype)] for n in (1, 3)), steps=1)
    inner = [node for node in conversion.graph.nodes if node.op.primitive != "QuantDTypeCast"]
    assert {node.quant_type for node in inner} == {QuantType.ALL}
    assert primitives(conversion).count("QuantDTypeCast") == (2 if dtype == "uint8" else 0)
    assert "PadFusion" not in primitives(conversion) and not conversion.warnings
    (image,) = conversion.graph.inputs
    assert (image.name, image.type.dtype, image.quantization.zero_point) == (
        "image",
        dtype,
        first[1],
    )


def _constant(net, values):
    return net.constant(np.int8(values), (0.03, 5))


GRID, OTHER = (0.05, -10), (0.08, 7)
ON_A_GRID = {
    "LOGISTIC": (lambda net, x: [x], None, (1 / 256, -128)),
    "TANH": (lambda net, x: [x], None, (1 / 128, 0)),
    "SOFTMAX": (lambda net, x: [x], options("Softmax", beta=1.0), (1 / 256, -128)),
    "HARD_SWISH": (lambda net, x: [x], None, OTHER),
    "RELU6": (lambda net, x: [x], None, OTHER),
    "QUANTIZE": (lambda net, x: [x], None, OTHER),
    "MUL": (lambda net, x: [x, _constant(net, [1, -20, 40, 9])], options("Mul"), OTHER),
    "SUB": (lambda net, x: [_constant(net, [[[[9]], [[-7]]]]), x], options("Sub"), OTHER),
    "PRELU": (lambda net, x: [x, _constant(net, [[[1, -20, 40, 9]]])], None, OTHER),
    "MEAN": (lambda net, x: [x, net.constant([1, 2])], options("Reducer"), OTHER),
    "CONCATENATION": (lambda net, x: [x, x], options("Concatenation", axis=3), GRID),
    "TRANSPOSE": (lambda net, x: [x, net.constant([0, 3, 1, 2])], None, GRID),
    "RESIZE_BILINEAR": (lambda net, x: [x, net.constant([4, 5])], options("ResizeBilinear"), GRID),
    "SLICE": (lambda net, x: [x, net.constant([0, 1, 0, 1]), net.constant([1] * 4)], None, GRID),
    "AVERAGE_POOL_2D": (
        lambda net, x: [x],
        options("Pool2D", strideH=1, strideW=1, filterHeight=2, filterWidth=2),
        GRID,
    ),
    "TRANSPOSE_CONV": (
        lambda net, x: [net.constant([1, 4, 6, 5]), layer(net, x, (5, 2, 2, 4), 0.05)[1], x],
        options("TransposeConv", strideH=2, strideW=2),
        OTHER,
    ),
}


@pytest.mark.parametrize("kind", ON_A_GRID)
def test_an_int8_operator_is_within_a_step_of_litert(kind):
    (inputs, settings, grid), net = ON_A_GRID[kind], Net()
    x = net.input((1, 2, 3, 4), "int8", GRID)
    net.returning(net.add(kind, inputs(net, x), settings, "int8", grid))
    conversion = check(net, [levels((1, 2, 3, 4))], steps=1)
    assert conversion.graph.outputs[0].quantization.zero_point == grid[1]


def test_a_dead_channel_does_not_push_its_layer_into_floats():
    """Its weights are all but zero, so its bias takes all of 32 bits."""
    net, scales = Net(), np.float32([0.002, 1e-8])
    x = net.input((1, 3, 3, 4), "int8", GRID)
    w = net.constant(levels((2, 3, 3, 4)), (scales, 0))
    bias = net.constant([900, 2**31 - 2**24], (scales * np.float32(GRID[0]), 0))
    net.returning(net.add("CONV_2D", [x, w, bias], CONV, "int8", OTHER))
    assert primitives(check(net, [levels((1, 3, 3, 4))], steps=1)) == ["Conv2DFusion"]


def test_a_grid_clamps_even_where_the_node_is_computed_in_float():
    net = Net()
    q = net.add("QUANTIZE", [net.input((50,))], None, "int8", GRID)
    y = net.add("DEQUANTIZE", [net.add("ABS", [q], None, "int8", (0.05, 100))])
    check(net.returning(y), [floats(50) * 3])


def test_a_cast_reads_the_integers_themselves():
    net = Net()
    check(
        net.returning(net.add("CAST", [net.input((9,), "uint8", (0.5, 9))])), [levels(9, "uint8")]
    )


def test_16_bit_activations_are_computed_in_float():
    net, scales = Net(), np.float32([0.01, 0.02])
    x = net.input((1, 4, 4, 3), "int16", (1e-4, 0))
    w = net.constant(levels((2, 3, 3, 3)), (scales, 0))
    bias = net.constant(np.int64([70000, -90000]), (scales * np.float32(1e-4), 0))
    net.returning(net.add("CONV_2D", [x, w, bias], CONV, "int16", (1e-3, 0)))
    conversion = check(net, [levels((1, 4, 4, 3), "int16")], steps=1)
    assert any("int16" in warning for warning in conversion.warnings)


@pytest.mark.parametrize("bits", [8, 4])
def test_weights_beside_floats_stay_integers(bits):
    net, scales = Net(), RANDOM.uniform(0.01, 0.02, 64).astype(np.float32)
    q, x = levels((64, 512)) >> (8 - bits), floats(3, 512)
    packed = q.ravel()[::2] & 15 | q.ravel()[1::2] << 4
    w = net.constant(q if bits == 8 else packed, (scales, 0))
    if bits == 4:
        net.graph.tensors[w].type, net.graph.tensors[w].shape = schema.TensorType.INT4, q.shape
    y = net.add("FULLY_CONNECTED", [net.input((3, 512)), w, -1], options("FullyConnected"))
    source = net.returning(y).to_bytes()
    # LiteRT rounds the floats too, and verification must put the difference down to that.
    conversion = ohai.convert(source, verify=bits == 8, warn=lambda message: None)
    (got,) = ohai.Model(conversion.to_bytes()).predict(x)
    np.testing.assert_allclose(got, x @ (q * scales[:, None]).T, atol=1e-3)
    assert len(conversion.to_bytes()) < 1.1 * len(source)


def test_an_embedding_table_stays_int8():
    net = Net()
    table = net.constant(levels((500, 64)), GRID)
    rows = net.add("GATHER", [table, net.input((3,), "int32")], options("Gather"), "int8", GRID)
    net.returning(net.add("DEQUANTIZE", [rows]))
    conversion = check(net, [np.int32([499, 0, 7])])
    assert len(conversion.to_bytes()) < 1.1 * len(net.to_bytes())


def test_float16_weights_stay_float16_and_floats_stay_whole():
    net = Net()
    half = net.add("DEQUANTIZE", [net.constant(floats(32, 3, 3, 32).astype(np.float16))])
    y = net.add("CONV_2D", [net.input((1, 4, 4, 32)), half, net.constant(floats(32))], CONV)
    conversion = check(net.returning(y), [floats(1, 4, 4, 32)])
    (conv,) = conversion.graph.nodes
    assert [value.data.dtype for value in conv.inputs[1:]] == [np.float16, np.float32]


def sparse_constant(net, dense, block):
    """Rows of blocks of `block` columns, of which only those that are not zero are stored."""
    blocks = dense.reshape(len(dense), -1, block)
    rows, columns = np.nonzero(blocks.any(2))
    segments = np.searchsorted(rows, np.arange(len(dense) + 1))
    vectors = schema.SparseIndexVector
    compressed = schema.DimensionMetadataT(
        schema.DimensionType.SPARSE_CSR,
        0,
        *(vectors.Uint16Vector, schema.Uint16VectorT(segments.tolist())),
        *(vectors.Uint8Vector, schema.Uint8VectorT(columns.tolist())),
    )
    levels = [schema.DimensionMetadataT(denseSize=len(dense)), compressed]
    levels += [schema.DimensionMetadataT(denseSize=block)] * (block > 1)
    index = net.constant(blocks[rows, columns])
    net.graph.tensors[index].shape = dense.shape
    order, blocked = list(range(len(levels))), [1] * (block > 1)
    net.graph.tensors[index].sparsity = schema.SparsityParametersT(order, blocked, levels)
    return index


@pytest.mark.parametrize("block", [1, 4])
def test_sparse_weights(block):
    net, kept = Net(), np.repeat(RANDOM.random((6, 16 // block)) < 0.4, block, 1)
    w = net.add("DENSIFY", [sparse_constant(net, floats(6, 16) * kept, block)], shape=(6, 16))
    y = net.add("FULLY_CONNECTED", [net.input((2, 16)), w, -1], options("FullyConnected"))
    check(net.returning(y), [floats(2, 16)])
