"""Files that ONNX Runtime's quantisers write stay quantised, and agree with it."""

import logging

import numpy as np
import onnx
import pytest
from helpers.onnx_sources import assert_agrees, primitives, reference, source, to_nhwc
from helpers.single_node import normal, table
from onnxruntime import quantization as ort

import ohai
from ohai.format.onnx import export_onnx
from ohai.graph import QuantType
from ohai.normalize import normalize
from ohai.ops.integer import IntegerProduct, QuantizedLayer
from ohai.passes.optimize import fuse

UINT8, INT8 = ort.QuantType.QUInt8, ort.QuantType.QInt8
IMAGE = normal(2, 8, 12, 10)
NETWORK = """(float[N,8,H,W] x) => (float[N,10] y) {
    a = Conv<pads=[1,1,1,1]>(x, w, b) r = Relu(a) p = MaxPool<kernel_shape=[2,2],strides=[2,2]>(r)
    d = Conv<group=48,pads=[1,1,1,1]>(p, depthwise) g = Sigmoid(d) s = Mul(d, g) t = Add(s, p)
    l = LeakyRelu(t) j = Concat<axis=1>(l, p) v = AveragePool<kernel_shape=[3,3]>(j)
    c = Conv(v, pointwise) m = GlobalAveragePool(c) f = Reshape(m, rows) h = MatMul(f, matrix)
    y = Gemm<transB=1>(h, head, offsets) }"""
WEIGHTS = {
    "w": normal(48, 8, 3, 3) / 8,
    "b": normal(48),
    "depthwise": normal(48, 1, 3, 3) / 3,
    "pointwise": normal(256, 96, 1, 1) / 9,
    "rows": [-1, 256],
    "matrix": normal(256, 384) / 16,
    "head": normal(10, 384) / 20,
    "offsets": normal(10),
}


class Samples(ort.CalibrationDataReader):
    def __init__(self, **feeds):
        self._left = iter([feeds])

    def get_next(self):
        return next(self._left, None)


@pytest.fixture
def quantized(tmp_path, caplog):
    """Runs one of ONNX Runtime's quantisers."""
    caplog.set_level(logging.ERROR)

    def run(quantizer, model, *arguments, **options):
        onnx.save(model, tmp_path / "float.onnx")
        quantizer(tmp_path / "float.onnx", tmp_path / "int8.onnx", *arguments, **options)
        return onnx.load(tmp_path / "int8.onnx")

    return run


def planned(graph, kind, *arrays):
    """How many nodes of this kind the CPU runs."""
    types = [ohai.TensorType(x.dtype, to_nhwc(x).shape) for x in arrays]
    return sum(isinstance(node.op, kind) for node in fuse(normalize(graph), types).nodes)


def assert_stays_small(model, **options):
    content = ohai.convert(model, warn=[].append, **options).to_bytes()
    assert len(content) < 1.25 * model.ByteSize()


STATIC = {
    "pairs": (ort.QuantFormat.QDQ, INT8, INT8, True),
    "unsigned pairs": (ort.QuantFormat.QDQ, UINT8, UINT8, False),
    "operators": (ort.QuantFormat.QOperator, UINT8, UINT8, True),
    "signed operators": (ort.QuantFormat.QOperator, INT8, INT8, False),
}


@table("form, activations, weights, per_channel", STATIC)
def test_a_calibrated_network_runs_in_int8(quantized, form, activations, weights, per_channel):
    options = {"activation_type": activations, "weight_type": weights, "per_channel": per_channel}
    network = source(NETWORK, **WEIGHTS)
    model = quantized(ort.quantize_static, network, Samples(x=IMAGE), form, **options)
    conversion = ohai.convert(model, verify=True, warn=[].append)
    layers = [
        n for n in conversion.graph.nodes if n.op.primitive in ("Conv2DFusion", "MatMulFusion")
    ]
    assert [node.quant_type for node in layers] == [QuantType.ALL] * 5
    assert planned(conversion.graph, QuantizedLayer, IMAGE) == 5
    assert primitives(conversion.graph).count("Round") == 1  # That of the input.
    for x in IMAGE, normal(1, 8, 9, 15):
        (expected,) = reference(model).run(None, {"x": x})
        (got,) = ohai.Model(conversion.to_bytes()).predict(to_nhwc(x))
        (unquantized,) = reference(network).run(None, {"x": x})
        # Fixed point rounds a few values the other way, and later layers spread that.
        assert np.linalg.norm(got - expected) < np.linalg.norm(unquantized - expected)
    assert_stays_small(model)


TEXT = """(int64[B,T] ids) => (float[B,T,500] y) {
    e = Gather(words, ids) t = Tanh(e) q = MatMul(t, a) k = MatMul(t, b)
    u = MatMul(e, b) p = Add(q, bias) m = Mul(p, k)
    n = Sub(m, u) s = Sigmoid(n) y = MatMul(s, c) }"""
TEXT_WEIGHTS = {"words": normal(900, 64), "bias": normal(96), "c": normal(96, 500)}
TEXT_WEIGHTS |= {"a": normal(64, 96) / 8, "b": normal(64, 96, seed=1) / 8}


@pytest.mark.parametrize(("weights", "per_channel"), [(INT8, True), (UINT8, False), (UINT8, True)])
def test_dynamic_products_run_on_integers(quantized, weights, per_channel):
    """The sigmoid's values are all positive, and ONNX's range for them still holds zero."""
    options = {"weight_type": weights, "per_channel": per_channel, "reduce_range": weights == INT8}
    model = quantized(ort.quantize_dynamic, source(TEXT, **TEXT_WEIGHTS), **options)
    ids = np.array([[3, 899, 0], [7, 7, 412]])
    graph = assert_agrees(model, [ids], [ids[:1, :1]], [ids[:, :0]])
    assert planned(graph, IntegerProduct, ids.astype(np.int32)) == 4
    assert primitives(graph).count("DynamicQuant") == 2
    assert "AddFusion" not in primitives(graph)
    (exported,) = reference(export_onnx(graph)).run(None, {"ids": ids.astype(np.int32)})
    np.testing.assert_allclose(exported, reference(model).run(None, {"ids": ids})[0], atol=1e-4)
    assert_stays_small(model)


def test_verification_is_not_misled_by_sums_that_onnx_runtime_saturates(quantized):
    model = quantized(ort.quantize_dynamic, source(TEXT, **TEXT_WEIGHTS), per_channel=True)
    ohai.convert(model, verify=[{"ids": np.array([[3, 899, 0]])}], warn=[].append)


def test_dynamic_convolutions_keep_their_weights(quantized):
    text = """(float[N,8,H,W] x) => (float[N,512,H,W] y) {
        a = Conv<pads=[1,1,1,1]>(x, w, b) s = Sigmoid(a) y = Conv(s, wide) }"""
    network = source(text, w=WEIGHTS["w"], b=WEIGHTS["b"], wide=normal(512, 48, 1, 1))
    model = quantized(ort.quantize_dynamic, network, weight_type=UINT8)
    graph = assert_agrees(model, [IMAGE[:1, :, :3, :2]], warn=[].append)
    assert planned(graph, IntegerProduct, IMAGE) == 1
    assert_stays_small(model)


def test_branches_store_shared_weights_once():
    branch = """g () => (float[N,300] out{0}) {{
        picked{0} = Gather(words, ids) e{0} = DequantizeLinear(picked{0}, scale, zero)
        x{0} = {1}(e{0}) t{0} = Transpose(words) w{0} = DequantizeLinear(t{0}, scale, zero)
        out{0} = MatMul(x{0}, w{0}) }}"""
    text = f"""(bool first, int64[N] ids) => (float[N,300] y) {{
        y = If<then_branch={branch.format(1, "Tanh")},
            else_branch={branch.format(2, "Neg")}>(first) }}"""
    words = np.random.default_rng(0).integers(0, 256, (300, 256), np.uint8)
    model = source(text, words=words, scale=np.float32(0.01), zero=np.uint8(141))
    assert_agrees(model, [True, [4, 299]], [False, [0]], warn=[].append)
    assert_stays_small(model)


@pytest.mark.parametrize("shape", [(1,), (64, 1, 1)])
def test_weights_that_are_decoded_by_hand(shape):
    text = """(float[N,48,T] x) => (float[N,64,U] y) {
        c = Cast<to=1>(q) m = Mul(c, scale) w = Add(m, offset) y = Conv(x, w) }"""
    scale = abs(normal(*shape)) / 100
    model = source(text, q=levels(64, 48, 7), scale=scale, offset=-9 * scale)
    assert_agrees(model, [normal(2, 48, 9)], warn=[].append)
    assert_stays_small(model)


def test_a_table_with_a_scale_for_each_row():
    text = """(int64[N] ids) => (float[N,256] y) {
        w = DequantizeLinear<axis=0>(words, scales) y = Gather(w, ids) }"""
    words = np.random.default_rng(0).integers(-128, 128, (90, 256), np.int8)
    model = source(text, words=words, scales=abs(normal(90)))
    assert_agrees(model, [[0, 89, -2]])
    assert_stays_small(model)


@pytest.mark.parametrize("zero", [np.int8(-3), np.uint8(101)])
def test_ties_go_to_even_outside_int8_layers(zero):
    text = """(float[N] x) => (float[N] y, float[N] z, int32[N] levels) {
        q = QuantizeLinear(x, two, zero) y = DequantizeLinear(q, two, zero) levels = Cast<to=6>(q)
        r = QuantizeLinear(y, four, zero) z = DequantizeLinear(r, two, zero) }"""
    model = source(text, two=np.float32(2), four=np.float32(4), zero=zero)
    assert_agrees(model, [np.arange(-400, 400, dtype=np.float32)])


def test_bytes_at_the_ends_of_a_model():
    text = """(uint8[N,20] x) => (uint8[N,7] y) {
        p = Pad(x, pads) y = QLinearMatMul(p, sx, zx, w, sw, zw, sy, zy) }"""
    random = np.random.default_rng(0)
    grids = {"sx": 0.02, "sw": 0.01, "sy": 0.5}
    zeros = {"zx": 100, "zw": 131, "zy": 120}
    constants = {k: np.float32(v) for k, v in grids.items()} | {
        k: np.uint8(v) for k, v in zeros.items()
    }
    model = source(
        text, w=random.integers(0, 256, (22, 7), np.uint8), pads=[0, 1, 0, 1], **constants
    )
    x = random.integers(0, 256, (9, 20), np.uint8)
    assert planned(assert_agrees(model, [x]), QuantizedLayer, x) == 1


def levels(*shape, dtype=np.int8, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 60, shape).astype(dtype)


SCALES = {"s": np.float32(0.0173), "t": np.float32(0.0071), "z": np.uint8(120), "zero": np.int8(3)}
MATRIX = {"w": levels(12, 36), "columns": abs(normal(36)) / 50, "bias": normal(36)}
BETWEEN = "q = QuantizeLinear(x, s, z) r = com.microsoft.{} y = DequantizeLinear(r, t, z)"
DYNAMIC = "q, qs, qz = DynamicQuantizeLinear(x) y = com.microsoft.{}"
FUSED = {
    "dynamic product": "y = com.microsoft.DynamicQuantizeMatMul(x, w, columns, , bias)",
    "product to float": DYNAMIC.format("MatMulIntegerToFloat(q, w, qs, s, qz, zero, bias)"),
    "attention": DYNAMIC.format("QAttention<num_heads=2>(q, w, bias, qs, t, , qz, zero)"),
    "softmax": BETWEEN.format("QLinearSoftmax<axis=1, opset=13>(q, s, z, t, z)"),
    "mean": BETWEEN.format("QLinearGlobalAveragePool<channels_last=1>(q, s, z, t, z)"),
    "choice": "c = Greater(x, s) " + BETWEEN.format("QLinearWhere(c, q, s, z, q, t, z, t, z)"),
}


@pytest.mark.parametrize("body", FUSED.values(), ids=list(FUSED))
def test_operators_of_the_optimiser(body):
    model = source(f"(float[2,5,12] x) => (float[] y) {{ {body} }}", **SCALES, **MATRIX)
    x = normal(2, 5, 12)
    (got,) = ohai.Model(ohai.convert(model, warn=[].append).to_bytes()).predict(x)
    (expected,) = reference(model).run(None, {"x": x})
    np.testing.assert_allclose(got, expected, atol=1.01 * SCALES["t"] if "QLin" in body else 1e-4)


@pytest.mark.parametrize(
    ("direction", "per_channel"), [("forward", False), ("bidirectional", True)]
)
def test_an_lstm_rounds_its_state_at_each_step(quantized, direction, per_channel):
    count = 1 + (direction == "bidirectional")
    text = f"""(float[T,N,3] x) => (float[T,D,N,4] y, float[D,N,4] h, float[D,N,4] c) {{
        y, h, c = LSTM<hidden_size=4, direction="{direction}">(x, w, r, b) }}"""
    network = source(text, w=normal(count, 16, 3), r=normal(count, 16, 4), b=normal(count, 32))
    model = quantized(ort.quantize_dynamic, network, per_channel=per_channel, reduce_range=True)
    assert [node.op_type for node in model.graph.node] == ["DynamicQuantizeLSTM"]
    assert_agrees(model, [normal(5, 1, 3)], [normal(2, 3, 3)], output_format="NCHW")
