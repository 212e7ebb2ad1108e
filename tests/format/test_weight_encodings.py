import numpy as np
import pytest
from helpers import ms_wire as wire
from helpers import weight_encoders as encode
from helpers.ms_wire import INT8, INT16, INT32, parameter, tensor, with_weight
from numpy.testing import assert_allclose, assert_array_equal

from ohai.errors import Error, LimitError, ModelError
from ohai.format.reader import read_model
from ohai.format.writer import write_model
from ohai.graph import QuantType

INDEXING, SPARSE, FSE, FSE_INT, FSE_INFER = 1, 2, 3, 5, 6
HUFFMAN = {10: np.bool_(True)}


def layer_of(weight, *arguments, **options):
    return read_model(with_weight(weight, *arguments, **options)).graph.nodes[0]


def decoded(shape, dtype, data, parameters=None, compression=0, slots=None):
    return layer_of(tensor("w", shape, dtype, data, parameters, compression, slots)).inputs[1].data


def integers(bits, shape):
    half = 1 << bits - 1
    q = np.random.default_rng(bits).integers(-half, half, shape)
    q.flat[:2] = -half, half - 1
    return q.astype(np.int8 if bits <= 8 else np.int16), INT8 if bits <= 8 else INT16


@pytest.mark.parametrize("count", [2, 8, 37])
@pytest.mark.parametrize("bits", [*range(1, 8), *range(9, 16)])
def test_bit_packing_in_both_directions(bits, count):
    q, dtype = integers(bits, count)
    packed = encode.bit_packed(q, bits)
    content = with_weight(tensor("w", q.shape, dtype, packed, [parameter(0.5, 0, bits)]))
    graph = read_model(content).graph
    assert_array_equal(graph.nodes[0].inputs[1].data, q, strict=True)
    assert len(packed).to_bytes(4, "little") + packed in write_model(graph)


@pytest.mark.parametrize("bits", [1, 3, 8, 9, 16])
def test_indexing(bits):
    q, dtype = integers(bits, (9, 31))
    data = decoded(q.shape, dtype, encode.indexed(q, bits), [parameter(2, 0, bits)], INDEXING)
    assert_array_equal(data, q, strict=True)


def test_indexing_of_one_value_needs_no_indices():
    q = np.full(50, -3, np.int8)
    assert_array_equal(decoded(q.shape, INT8, encode.indexed(q, 8), [parameter(2)], INDEXING), q)


@pytest.mark.parametrize(("bits", "gap_width"), [(4, 2), (8, 5), (12, 10)])
def test_sparse_gaps_hold_each_channels_zero_point(bits, gap_width):
    q, dtype = integers(bits, (3, 40))
    zero_points = np.array([-2, 0, 5], q.dtype)
    q = np.where(np.random.default_rng(0).random(q.shape) < 0.2, q, zero_points[:, None])
    parameters = [parameter(2, zero, bits) for zero in zero_points]
    data = decoded(
        q.shape, dtype, encode.sparse(q, bits, zero_points, gap_width), parameters, SPARSE
    )
    assert_array_equal(data, q, strict=True)


def test_huffman():
    q, _ = integers(4, (5, 60))
    assert_array_equal(decoded(q.shape, INT8, encode.huffman(q), [parameter(2)], 0, HUFFMAN), q)


@pytest.mark.parametrize("frequencies", [[16], [29, 2, 1], [64, 64, 100, 27, 1, 256]])
@pytest.mark.parametrize("compression", [FSE, FSE_INT, FSE_INFER])
def test_fse(compression, frequencies):
    symbols = np.random.default_rng(1).integers(0, len(frequencies), 300)
    values = np.arange(len(frequencies), dtype=np.int32) * 7 - 9
    values, dtype = (values, INT8) if compression == FSE_INT else (np.float32(values / 4), 43)
    data = decoded((300,), dtype, encode.fse(symbols, values, frequencies), None, compression)
    assert data.dtype == (np.int8 if compression == FSE_INT else np.float32)
    assert_array_equal(data, values[symbols])


def test_k_means_and_half_precision():
    centres = {8: np.float32([0.5, -1, 3])}
    assert decoded((3,), INT8, np.int8([-126, -128, -127]), slots=centres).tolist() == [3, 0.5, -1]
    assert decoded((2,), wire.FLOAT16, np.float16([1.5, -2])).dtype == np.float16


Q = np.int8([[1, 2], [3, 4]])


def test_corrections_apply_only_per_channel_and_only_to_float_nodes():
    def real(parameters, quant_type=4):
        weight = layer_of(tensor("w", Q.shape, INT8, Q, parameters), quant_type=quant_type).inputs[
            1
        ]
        return weight.quantization.dequantize(weight.data)

    both = [parameter(0.5, 1, variance=2, mean=10), parameter(2, 0, variance=11, mean=-1)]
    assert_allclose(real(both), [[10, 11], [5, 7]])
    assert_allclose(real(both[:1]), [[0, 0.5], [1, 1.5]])
    assert_allclose(real(both, quant_type=5), [[0, 0.5], [6, 8]])


DEPTHWISE = {8: np.int64(2), 9: np.int64(2), 10: np.int64(2)}
TRANSPOSED = {1: np.bool_(True)}
AXES = {
    "convolution": (wire.CONV, None, "2.0.0", 0),
    "product": (wire.MATMUL, None, "1.6.0", 3),
    "transposed product": (wire.MATMUL, TRANSPOSED, "1.10.1", 2),
    "old product": (wire.MATMUL, None, "1.5.0", 1),
    "old transposed product": (wire.MATMUL, TRANSPOSED, "1.5.0", 0),
    "deconvolution": (wire.DECONV, {8: np.int64(1)}, "1.8.0", 3),
    "deconvolution without a version": (wire.DECONV, {8: np.int64(1)}, None, 3),
    "old deconvolution": (wire.DECONV, {8: np.int64(1)}, "1.7.0", 0),
    "depthwise deconvolution": (wire.DECONV, DEPTHWISE, "2.0.0", 0),
}


@pytest.mark.parametrize(("primitive", "fields", "release", "axis"), AXES.values(), ids=list(AXES))
def test_the_channel_axis_follows_from_the_reader(primitive, fields, release, axis):
    weight = tensor("w", (2, 2, 2, 2), INT8, bytes(16), [parameter(2), parameter(3)])
    layer = layer_of(weight, primitive, fields, version=release and f"MindSpore Lite {release}")
    assert layer.inputs[1].quantization.axis == axis


def test_a_gathered_table_has_its_channels_on_the_gathered_axis():
    table = tensor("w", Q.shape, INT8, Q, [parameter(2), parameter(3)])
    tensors = [table, tensor("ids", dtype=INT32), tensor("axis", (), INT32, np.int32([-1]))]
    gather = wire.node("n", wire.GATHER, [0, 1, 2], [3], quant_type=4)
    graph = read_model(wire.model([*tensors, tensor("y")], [gather], [1], [3])).graph
    assert graph.nodes[0].inputs[0].quantization.axis == 1


def test_scales_for_each_column_of_each_matrix_are_applied_at_once():
    scales = [parameter(scale) for scale in (1, 2, 3, 4)]
    layer = layer_of(tensor("w", (2, 1, 2), INT8, Q, scales), wire.MATMUL, quant_type=6)
    assert_array_equal(layer.inputs[1].data, np.float32([[[1, 4]], [[9, 16]]]), strict=True)


@pytest.mark.parametrize(
    ("stored", "inited", "release", "meant"),
    [
        (1, False, "2.0.0", QuantType.ALL),
        (2, False, "2.0.0", QuantType.WEIGHT),
        (3, False, "2.0.0", QuantType.ALL),
        (0, True, "1.2.0", QuantType.WEIGHT),
        (0, True, None, QuantType.WEIGHT),
        (0, False, "1.2.0", QuantType.NONE),
        (0, True, "1.3.0", QuantType.NONE),
    ],
)
def test_old_quant_types(stored, inited, release, meant):
    weight = tensor("w", Q.shape, INT8, Q, [parameter(2, inited=inited)])
    layer = layer_of(weight, quant_type=stored, version=release and f"MindSpore Lite {release}")
    assert layer.quant_type is meant


def test_placeholders_and_parameters_on_shapes_are_dropped():
    def quantization(dtype, given, *arguments, **options):
        weight = tensor("w", (1,), dtype, bytes(4), [given])
        return layer_of(weight, *arguments, **options).inputs[1].quantization

    assert quantization(wire.FLOAT32, parameter(2)) is None
    assert quantization(INT32, parameter()) is None
    assert quantization(INT8, parameter(), quant_type=0) is None
    assert quantization(INT32, parameter(2), wire.RESHAPE) is None
    assert quantization(INT8, parameter()).scale == 1


SMALL, _ = integers(3, (2, 20))
TWO = [parameter(2, 0, 3), parameter(3, 1, 3)]
FSE_DATA = encode.fse([0, 1, 2, 0] * 10, np.float32([1, 2, 3]), [8, 4, 4])
ENCODED = {
    "bit packing": (INT8, encode.bit_packed(SMALL, 3), TWO, 0, None),
    "indexing": (INT8, encode.indexed(SMALL, 3), TWO, INDEXING, None),
    "sparse": (INT8, encode.sparse(SMALL, 3, [0, 1], 2), TWO, SPARSE, None),
    "huffman": (INT8, encode.huffman(SMALL), [parameter(2)], 0, HUFFMAN),
    "fse": (wire.FLOAT32, FSE_DATA, None, FSE, None),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ENCODED)
def test_damaged_streams_decode_to_the_shape_or_are_refused(encoding):
    dtype, data, *others = ENCODED[encoding]
    with pytest.raises(ModelError, match="tensor 'w'"):
        decoded(SMALL.shape, dtype, data[: len(data) // 2], *others)
    random = np.random.default_rng(0)
    for _ in range(200):
        damaged = np.frombuffer(data, np.uint8).copy()
        damaged[random.integers(len(data), size=2)] = random.integers(256, size=2)
        try:
            assert decoded(SMALL.shape, dtype, damaged, *others).shape == SMALL.shape
        except Error as error:
            assert str(error).isprintable()


BAD_WEIGHTS = {
    "3 quantisation parameters do not fit axis 0": (Q, [parameter(2)] * 3),
    "not all finite": (Q, [parameter(np.nan)]),
    "9 is not the id of a weight encoding": (Q, None, 9),
    "no quantisation parameters": (Q, None, INDEXING),
    "cluster 132 of 2": (Q, None, 0, {8: np.float32([1, 2])}),
}


@pytest.mark.parametrize("message", BAD_WEIGHTS)
def test_bad_weights_are_named(message):
    with pytest.raises(ModelError, match=f"tensor 'w'.*{message}"):
        decoded(Q.shape, INT8, *BAD_WEIGHTS[message])


def test_a_few_bytes_of_fse_cannot_keep_the_reader_busy():
    endless = encode.fse([0], np.int32([1]), [16])
    with pytest.raises(LimitError, match="OHAI_MAX_DECODED_BYTES"):
        decoded((50_000_000,), INT8, endless, None, FSE_INT)
