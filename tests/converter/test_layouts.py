"""By default, a channels-first image becomes NHWC, and every other input keeps its shape."""

import numpy as np
import onnx
import pytest
from helpers.onnx_sources import source
from helpers.single_node import normal

import ohai
from ohai import analysis

WEIGHTS = {
    **{f"w{channels}": normal(4, channels, 3, 3) for channels in (1, 3, 6)},
    "m": normal(48, 5),
    "k": np.float32(0.5),
    "rows": [-1, 48],
    "planar": [1, 1, 6, 8],
    "one": [1],
    "zero": 0,
}
BRANCHES = """y = If(yes) <then_branch = a () => (float[] p) { p = Conv(x, w6) },
    else_branch = b () => (float[] q) { q = Neg(x) }>"""
ATTENTION = "t = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, t)"
IMAGES = {
    "scaled": ("1,6,7,3", "s = Mul(x, k) y = Conv(s, w6)"),
    "inside a branch": ("1,6,7,8", f"yes = Constant<value=bool {{1}}>() {BRANCHES}"),
    "inside a function": ("1,6,7,8", "y = local.Pool(x)"),
    "flattened": ("2,1,6,8", "f = Flatten(x) y = Gemm(f, m)"),
    "cut into patches": ("1,3,8,12", "r = Reshape(x, rows) y = MatMul(r, m)"),
    "split by channel": (
        "1,3,7,8",
        "g = Gather<axis=1>(x, zero) u = Unsqueeze(g, one) y = Conv(u, w1)",
    ),
}
OTHERS = {
    "channels last": ("1,8,7,3", "s = Mul(x, k) t = Transpose<perm=[0,3,1,2]>(s) y = Conv(t, w3)"),
    "one channel last": ("1,6,8,1", "r = Reshape(x, planar) y = Conv(r, w1)"),
    "keys": ("1,2,5,8", f"{ATTENTION} y = Identity(s)"),
    "keys of three heads": ("1,3,5,8", f"{ATTENTION} y = Identity(s)"),
    "a mask": ("1,1,5,7", "s = Add(x, k) y = Softmax(s)"),
    "a mask on its own": ("1,1,5,7", "y = Sub(k, x)"),
}
POOL = """<domain: "local", opset_import: ["": 20]>
    Pool (p) => (q) { q = MaxPool<kernel_shape=[2,2]>(p) }"""


def input_shape(sizes, body, *formats):
    model = source(f"(float[{sizes}] x) => (float[] y) {{ {body} }} {POOL}", **WEIGHTS)
    return (
        ohai.convert(model, None, *formats, verify=True, warn=[].append).graph.inputs[0].type.shape
    )


@pytest.mark.parametrize(("sizes", "body"), IMAGES.values(), ids=list(IMAGES))
def test_a_channels_first_image_becomes_nhwc(sizes, body):
    n, c, h, w = map(int, sizes.split(","))
    assert input_shape(sizes, body) == (n, h, w, c)
    assert input_shape(sizes, body, "NCHW") == (n, c, h, w)


@pytest.mark.parametrize(("sizes", "body"), OTHERS.values(), ids=list(OTHERS))
def test_other_inputs_keep_their_shapes_unless_asked(sizes, body):
    a, b, c, d = map(int, sizes.split(","))
    assert input_shape(sizes, body) == (a, b, c, d)
    assert input_shape(sizes, body, "NHWC") == (a, c, d, b)


def test_an_image_beside_a_cache_is_compared_with_its_source(tmp_path):
    text = """(float[1,3,6,6] x, float[1,4,4,4] keys) => (float[] y) {
        c = Conv(x, w3) p = MatMul(c, keys) y = Tanh(p) }"""
    onnx.save(source(text, **WEIGHTS), tmp_path / "net.onnx")
    ohai.convert(tmp_path / "net.onnx", tmp_path / "net.ms")
    comparison = analysis.compare(tmp_path / "net.ms", tmp_path / "net.onnx")
    assert comparison.agrees
    assert [gap.tensor for _, gap in comparison.tensors if "/" not in gap.tensor] == ["c", "p", "y"]
