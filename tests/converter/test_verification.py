"""`verify` accepts a right conversion whatever its source's noise, and catches a wrong one."""

import numpy as np
import pytest
from helpers.onnx_sources import source
from helpers.single_node import normal

import ohai
from ohai.converter.onnx.rules import RULES
from ohai.converter.source import VerificationError

WEIGHTS = {
    "low": np.float32(-16),
    "mask": np.float32([0] * 63 + [-1e9]),
    "wide": normal(4, 1, 1024),
    "m": normal(256, 256) / 16,
    "step": np.float32(0.03),
    "zero": np.int8(0),
}
LAYERS = " ".join(
    f"""p{i} = MatMul(d{i}, m) q{i} = QuantizeLinear(p{i}, step, zero)
    d{i + 1} = DequantizeLinear(q{i}, step, zero)"""
    for i in range(8)
)
# Each has one Add, which the tests break.
MODELS = {
    "a detector that sees nothing": ("1,400", "a = Add(x, low) y = Sigmoid(a)"),
    "long audio": ("N,1,T", "c = Conv<strides=[160]>(x, wide) y = Add(c, c)"),
    "flipped roundings": ("512,256", f"d0 = Add(x, x) {LAYERS} y = Identity(d8)"),
    "flipped classes": ("512,256", f"d0 = Add(x, x) {LAYERS} y = ArgMax<axis=1>(d8)"),
    "masked scores": ("4,64", "y = Add(x, mask)"),
    "random numbers": (
        "4,64",
        "n = RandomNormalLike(x) u = RandomUniformLike<low=1.0, high=3.0>(x) s = Add(x, n) "
        "y = Mul(s, u)",
    ),
}
each_model = pytest.mark.parametrize(("sizes", "body"), MODELS.values(), ids=list(MODELS))


def verified(sizes, body, destination=None):
    model = source(f"(float[{sizes}] x) => (float y) {{ {body} }}", **WEIGHTS)
    model.graph.output[0].ClearField("type")
    return ohai.convert(model, destination, verify=True, warn=[].append)


@each_model
def test_a_right_conversion_is_accepted(sizes, body):
    assert [difference.output for difference in verified(sizes, body).differences] == ["y"]


@each_model
def test_a_wrong_conversion_is_caught_and_not_written(sizes, body, monkeypatch, tmp_path):
    monkeypatch.setitem(RULES, "Add", lambda node, a, b: a + b + 1)
    with pytest.raises(VerificationError, match=r"'y' by .*--verify-on"):
        verified(sizes, body, tmp_path / "net.ms")
    assert not list(tmp_path.iterdir())


def test_a_quiet_source_excuses_nothing(monkeypatch):
    monkeypatch.setitem(RULES, "Add", lambda node, a, b: (a + b) * 1.002)
    with pytest.raises(VerificationError, match=r"'y' by 0\.002"):
        verified("4,256", "p = MatMul(x, m) t = Tanh(p) y = Add(t, t)")


@pytest.mark.parametrize(
    "text",
    [
        "(float[N,C,H,W] x) => (float[] y) { y = Conv(x, filters) }",
        """(float[N,T,4] tokens, float[N,1,P,4] past, float[N,L] seen) => (float[] y) {
        new = Unsqueeze(tokens, second) all = Concat<axis=2>(past, new)
        u = Unsqueeze(seen, axes) y = Mul(all, u) }""",
    ],
    ids=["any channels", "a mask over tokens and cache"],
)
def test_sizes_that_depend_on_each_other_are_found(text):
    model = source(text, filters=normal(2, 3, 1, 1), axes=[1, 3], second=[1])
    assert ohai.convert(model, verify=True, warn=[].append).differences[0].error < 1e-5


def test_a_source_that_takes_no_made_up_input_asks_for_samples():
    with pytest.raises(VerificationError, match=r"--verify-on.*\[2,32\], or of \d+ other sizes"):
        verified("N,T", "s = Constant<value_ints=[7,1009]>() y = Reshape(x, s)")
