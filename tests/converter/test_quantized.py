"""What quantisation leaves in float so that the results survive, and when it refuses."""

import numpy as np
import pytest
from helpers.onnx_sources import primitives, source
from helpers.single_node import normal

import ohai
from ohai.converter.calibration import calibrate
from ohai.converter.int8_trial import QuantizationError
from ohai.converter.quantization import Calibrated
from ohai.graph import QuantType
from ohai.normalize import normalize
from ohai.passes.optimize import fuse

TIME = np.arange(2000) / 16000
CHORD = np.float32(np.sin(2 * np.pi * 440 * TIME) + 1e-3 * normal(2000))[None]
ANGLES = 2 * np.pi * np.outer(np.arange(101), np.arange(200)) / 200
BASIS = np.float32(np.vstack([np.cos(ANGLES), -np.sin(ANGLES)]) * np.hanning(200))
FILTERS = np.float32(np.maximum(1 - abs(np.arange(101)[:, None] / 5 - np.arange(20)), 0))
SIZES = {"hop": 100, "last": [-1], "second": [1], "frames": [1, -1, 200], "parts": [1, -1, 2, 101]}
BASES = {"window": np.float32(np.hanning(200)), "kernels": BASIS[:, None], "matrix": BASIS.T}
SPECTRAL = SIZES | BASES | {"filters": FILTERS, "floor": np.float32(1e-6), "head": normal(20, 20)}
POWER = 'r = Reshape(s, parts) q = Mul(r, r) p = Einsum<equation="btcf->btf">(q)'
FRONT_ENDS = {
    "STFT": "s = STFT(x, hop, window) q = Mul(s, s) p = ReduceSum<keepdims=0>(q, last)",
    "MatMul": f"f = Reshape(x, frames) s = MatMul(f, matrix) {POWER}",
    "Conv": f"""u = Unsqueeze(x, second) c = Conv<strides=[100]>(u, kernels)
        s = Transpose<perm=[0,2,1]>(c) {POWER}""",
}


def converted(model, scheme=None):
    return ohai.convert(model, quantize=scheme, warn=[].append)


def quantized(conversion):
    return [node.name for node in conversion.graph.nodes if node.quant_type != QuantType.NONE]


def run(conversion, x):
    return ohai.Model(conversion.to_bytes()).predict(x)[0]


@pytest.mark.parametrize(
    "scheme", ["dynamic", "weights", Calibrated([[CHORD]])], ids=["dynamic", "weights", "full"]
)
@pytest.mark.parametrize("front_end", FRONT_ENDS.values(), ids=list(FRONT_ENDS))
def test_a_log_mel_front_end_stays_float_and_the_network_does_not(front_end, scheme):
    text = f"""(float[1,2000] x) => (float[] mel, float[] y) {{ {front_end}
        m = MatMul(p, filters) a = Add(m, floor) mel = Log(a) y = MatMul(mel, head) }}"""
    model = source(text, **SPECTRAL)
    conversion = converted(model, scheme)
    np.testing.assert_allclose(run(conversion, CHORD), run(converted(model), CHORD), atol=1e-3)
    assert quantized(conversion)[-1] == "y"


def test_kl_keeps_the_signal_on_a_flat_background():
    """As text on paper gives: a few values fill nearly all of each tensor."""
    text = "(float[N] x) => (float[] y) { y = Neg(x) }"
    graph = converted(source(text)).graph
    page = np.append(np.repeat(np.linspace(0.01, 0.3, 40), 5000), np.linspace(0, 10, 4000))
    assert calibrate(graph, [[page]], "kl")[graph.inputs[0]][1] > 9


def test_the_layer_that_breaks_a_model_stays_float():
    """One channel between `wide` and `back` is 3000 times the others."""
    gains = np.float32([3000] + [1] * 15)
    weights = {"a": normal(16, 16) / 4, "b": normal(16, 16, seed=1) * gains / 4}
    weights |= {"c": np.diag(1 / gains), "d": normal(16, 16, seed=2)}
    text = """(float[N,16] x) => (float[] y) { first = MatMul(x, a) t = Tanh(first)
        wide = MatMul(t, b) back = MatMul(wide, c) u = Tanh(back) y = MatMul(u, d) }"""
    model, x = source(text, **weights), normal(64, 16)
    conversion = converted(model, Calibrated(iter([[x]])))
    expected = run(converted(model), x)
    assert np.linalg.norm(run(conversion, x) - expected) < 0.1 * np.linalg.norm(expected)
    assert quantized(conversion) == ["first", "t", "y"]
    assert "'wide'" in conversion.warnings[-1]


def test_a_model_that_does_not_survive_int8_is_refused(tmp_path):
    text = "(float[N,2] x) => (float[] y) { y = MatMul(x, difference) }"
    model = source(text, difference=np.float32([[1], [-1]]))
    x = 1000 * normal(50, 1) + normal(50, 2)
    with pytest.raises(QuantizationError, match=r"'y' is off by \d+%"):
        ohai.convert(model, tmp_path / "net.ms", quantize=Calibrated([[x]]))
    assert not list(tmp_path.iterdir())


def test_near_ties_among_classes_are_no_fault():
    text = "(float[N,16] x) => (int64[] y) { s = MatMul(x, w) y = ArgMax<axis=1>(s) }"
    model = source(text, w=normal(16, 1) + normal(16, 50) / 100)
    assert quantized(converted(model, Calibrated([[normal(64, 16)]]))) == ["s"]


def test_scores_are_not_put_on_the_grid_of_coordinates():
    text = """(float[N,16] x) => (float[] y) {
        scores = MatMul(x, w) boxes = MatMul(x, large) y = Concat<axis=1>(scores, boxes) }"""
    model, x = source(text, w=normal(16, 4) / 16, large=normal(16, 4) * 50), normal(64, 16)
    got, expected = (run(converted(model, how), x) for how in (Calibrated([[x]]), None))
    np.testing.assert_allclose(got[:, :4], expected[:, :4], atol=0.03)


@pytest.mark.parametrize(("sizes", "is_int8"), [("1,3,H,W", False), ("N,3,64,64", True)])
def test_a_global_average_is_int8_only_if_its_window_is_always_small(sizes, is_int8):
    text = f"""(float[{sizes}] x) => (float[] y) {{
        c = Conv<strides=[32,32]>(x, w) r = Relu(c) y = GlobalAveragePool(r) }}"""
    model = source(text, w=normal(4, 3, 1, 1))
    sample = normal(1, 64, 64, 3) if is_int8 else normal(1, 640, 640, 3)
    assert ("y" in quantized(converted(model, Calibrated([[sample]])))) == is_int8


CURVES = {
    "SiLU": "g = Sigmoid(c) a = Mul(c, g)",
    "scaled hard swish": """p = Add(c, three) r = Clip(p, zero, six) m = Mul(c, r) h = Div(m, six)
        k = Mul(h, three) a = Sub(k, six)""",
}


@pytest.mark.parametrize("curve", CURVES.values(), ids=list(CURVES))
def test_a_curve_between_layers_runs_as_one_table(curve):
    text = f"""(float[N,16] x) => (float[] y) {{ c = MatMul(x, w) {curve}
        left, right = Split<axis=1, num_outputs=2>(a) s = Add(left, right) y = MatMul(s, head) }}"""
    numbers = {"zero": np.float32(0), "three": np.float32(3), "six": np.float32(6)}
    model, x = source(text, w=normal(16, 16) / 2, head=normal(8, 4), **numbers), normal(64, 16)
    conversion = converted(model, Calibrated([[x]]))
    plan = fuse(normalize(conversion.graph), [ohai.TensorType(x.dtype, x.shape)])
    assert primitives(plan) == [
        *("Quantize", "QuantizedLayer", "LookUp", "Split"),
        *("QuantizedArithmetic", "QuantizedLayer", "Dequantize"),
    ]
    expected = run(converted(model), x)
    assert np.linalg.norm(run(conversion, x) - expected) < 0.03 * np.linalg.norm(expected)
