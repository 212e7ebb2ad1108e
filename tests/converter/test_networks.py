"""Patterns of several nodes: their results at more than one shape, and the nodes they become."""

import numpy as np
import onnxruntime
import pytest
from helpers.onnx_sources import assert_agrees, primitives, source
from helpers.single_node import normal

import ohai
from ohai.normalize import normalize
from ohai.passes.optimize import fuse
from ohai.phone import check

IMAGES = [normal(1, 4, 9, 8)], [normal(2, 4, 6, 11)]
TOKENS = [normal(2, 5, 4)], [normal(1, 3, 4)]
WEIGHTS = {
    "w": normal(4, 4, 3, 3),
    "w1": normal(4, 4, 3),
    "m": normal(4, 4),
    "b": normal(4),
    "v": np.abs(normal(4, seed=1)),
    **{
        name: np.float32(number)
        for name, number in {"half": 0.5, "one": 1, "two": 2, "root": 2**0.5, "step": 0.25}.items()
    },
    "zero_point": np.uint8(7),
}

IMAGE_CASES = {
    "padding, batch norm and ReLU join the convolution": (
        """p = Constant<value_ints=[0,0,1,2,0,0,2,1]>() a = Pad(x, p) c = Conv(a, w)
        n = BatchNormalization(c, b, b, b, v) r = Relu(n)
        g = GlobalAveragePool(r) y = Flatten(g)""",
        ["Conv2DFusion", "AvgPoolFusion", "Flatten"],
    ),
    "a result that is read twice is not fused away": (
        "c = Conv<pads=[1,1,1,1]>(x, w) r = Relu(c) y = Add(c, r)",
        ["Conv2DFusion", "Activation", "AddFusion", "Transpose"],
    ),
    "layout is followed through splits and joins": (
        """a, c = Split<axis=1, num_outputs=2>(x) s = Sigmoid(a) g = Mul(a, s)
        j = Concat<axis=1>(c, g) k = Conv(j, w) y = Transpose<perm=[0,2,3,1]>(k)""",
        ["Reshape", "Split", "Activation", "Concat", "Conv2DFusion"],
    ),
    "patches become tokens without a transpose": (
        """c = Conv<strides=[3,3]>(x, w) t = Constant<value_ints=[0,4,-1]>() r = Reshape(c, t)
        y = Transpose<perm=[0,2,1]>(r)""",
        ["Conv2DFusion", "Reshape"],
    ),
    "average that counts its padding": (
        """y = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1,
        count_include_pad=1>(x)""",
        ["PadFusion", "AvgPoolFusion", "Transpose"],
    ),
    "a pool without padding may still round up": (
        'y = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1, auto_pad="VALID">(x)',
        ["MaxPoolFusion", "Transpose"],
    ),
    "doubling stays resizable": (
        """s = Constant<value_floats=[1.0,1.0,2.0,2.0]>() y = Resize<mode="linear">(x, , s)""",
        ["Resize", "Transpose"],
    ),
    "quantised levels stay float": (
        "q = QuantizeLinear(x, step, zero_point) y = Cast<to=1>(q)",
        ["DivFusion", "Round", "AddFusion", "Activation", "Transpose"],
    ),
}
TOKEN_CASES = {
    "layer norm, spelled out": (
        """u = ReduceMean<axes=[-1]>(x) d = Sub(x, u) s = Pow(d, two) e = ReduceMean<axes=[-1]>(s)
        a = Add(e, step) r = Sqrt(a) n = Div(d, r) g = Mul(n, v) y = Add(g, b)""",
        ["Reshape", "LayerNormFusion"],
    ),
    "bias and GELU, spelled out": (
        """p = MatMul(x, m) h = Add(b, p) d = Div(h, root) e = Erf(d) a = Add(e, one)
        g = Mul(h, a) y = Mul(g, half)""",
        ["MatMulFusion", "Activation"],
    ),
    "almost GELU": (
        "d = Div(x, two) e = Erf(d) a = Add(e, one) g = Mul(x, a) y = Mul(g, half)",
        ["DivFusion", "Erf", "AddFusion", "MulFusion", "MulFusion"],
    ),
    "a shape chain becomes a constant": (
        """s = Shape<end=2>(x) h = Constant<value_ints=[2,2]>() t = Concat<axis=0>(s, h)
        y = Reshape(x, t)""",
        ["Reshape"],
    ),
    "one-dimensional convolutions": (
        """t = Transpose<perm=[0,2,1]>(x) c = Conv<pads=[1,1]>(t, w1) r = Relu(c)
        d = Conv<pads=[2,0]>(r, w1) y = Transpose<perm=[0,2,1]>(d)""",
        ["Unsqueeze", "Conv2DFusion", "Conv2DFusion", "Squeeze"],
    ),
    "a reversed axis is sliced on its own": (
        """s = Constant<value_ints=[-1,1]>() e = Constant<value_ints=[-9223372036854775807,3]>()
        a = Constant<value_ints=[1,2]>() t = Constant<value_ints=[-1,1]>()
        y = Slice(x, s, e, a, t)""",
        ["StridedSlice", "StridedSlice"],
    ),
    "a split has no empty piece": (
        "s = Constant<value_ints=[0,1,3]>() a, c, y = Split<axis=2>(x, s)",
        ["StridedSlice"],
    ),
    "a maximum across an outer axis is a minimum": (
        "y = ReduceMax<axes=[1]>(x)",
        ["Neg", "ReduceFusion", "Neg"],
    ),
    "a norm leaves its input alone": (
        "n = ReduceL1<axes=[-1]>(x) y = Div(x, n)",
        ["Abs", "ReduceFusion", "DivFusion"],
    ),
    "einsum": ('y = Einsum<equation="bik,bjk->bij">(x, x)', ["MatMulFusion"]),
}


@pytest.mark.parametrize(("body", "expected"), IMAGE_CASES.values(), ids=list(IMAGE_CASES))
def test_image_patterns(body, expected):
    model = source(f"(float[N,4,H,W] x) => (float[] y) {{ {body} }}", **WEIGHTS)
    assert primitives(assert_agrees(model, *IMAGES)) == expected


@pytest.mark.parametrize(("body", "expected"), TOKEN_CASES.values(), ids=list(TOKEN_CASES))
def test_token_patterns(body, expected):
    model = source(f"(float[N,T,4] x) => (float[] y) {{ {body} }}", 17, **WEIGHTS)
    assert primitives(assert_agrees(model, *TOKENS)) == expected


@pytest.mark.parametrize("batch", ["N", "1"])
@pytest.mark.parametrize(("mask", "size"), [(-np.inf, 1), (-3e38, 1e18), (0, 1e20), (0, 1)])
def test_attention_keeps_its_nan_guard_and_is_still_one_step(batch, mask, size):
    """Finite scores and a finite mask may overflow to a row of NaNs too."""
    body = """t = Transpose<perm=[0,2,1]>(k) s = MatMul(q, t) a = Add(s, mask) p = Softmax(a)
    n = IsNaN(p) g = Where(n, zero, p) y = MatMul(g, v)"""
    inputs = ", ".join(f"float[{batch},3,4] {name}" for name in "qkv")
    model = source(
        f"({inputs}) => (float[] y) {{ {body} }}", mask=np.float32([mask] * 3), zero=np.float32(0)
    )
    q = (np.abs(normal(1, 3, 4)) + 4) * np.float32(size)
    graph = assert_agrees(model, [q, -q, normal(1, 3, 4)])
    fused = fuse(normalize(graph), [value.type.with_shape(q.shape) for value in graph.inputs])
    assert primitives(fused) == ["ScaledAttention"]


@pytest.mark.parametrize(
    "body",
    [
        "p = MatMul(q, m) a = Add(b, p) r = Relu(a) y = Softmax(r)",
        "p = MatMul(q, m) a = Constant<value=float[1,1,1,4] {1,2,3,4}>() y = Add(p, a)",
        "a = Mul(q, q) c = Concat<axis=-1>(a, q) y = ReduceMean<axes=[-1]>(c)",
        "a = Constant<value_ints=[-1,0]>() u = Unsqueeze(q, a) y = LogSoftmax<axis=-2>(u)",
        "i = Constant<value_int=-1>() y = Gather<axis=-1>(q, i)",
        "s = Shape(q) n = Neg(x) y = Reshape(n, s)",
    ],
)
def test_a_rank_that_depends_on_a_size(body):
    model = source(f"(float[N,T,4] x) => (float[] y) {{ q = Squeeze(x) {body} }}", 17, **WEIGHTS)
    assert_agrees(model, *TOKENS, [normal(1, 1, 4)])


@pytest.mark.parametrize(
    "body",
    [
        "g = GlobalAveragePool(x) q = Squeeze(g) y = Gemm(q, m, b)",
        "g = ReduceMax<axes=[2]>(x) q = Squeeze(g) y = Conv(q, w1)",
        "q = Squeeze(x) y = MaxPool<kernel_shape=[2,2]>(q)",
        "q = Squeeze(x) y = Transpose<perm=[0,2,3,1]>(q)",
    ],
)
def test_an_operator_that_takes_one_rank_settles_it(body):
    model = source(f"(float[N,4,H,W] x) => (float[] y) {{ {body} }}", 17, **WEIGHTS)
    assert_agrees(model, IMAGES[1], [normal(3, 4, 2, 5)])


@pytest.mark.parametrize(("tokens", "is_shielded"), [(4, True), (5, False)])
def test_a_square_transpose_is_kept_apart_from_its_reshape(tokens, is_shielded):
    body = "t = Transpose<perm=[0,2,1]>(x) s = Constant<value_ints=[0,-1]>() y = Reshape(t, s)"
    model = source(f"(float[2,{tokens},4] x) => (float[] y) {{ {body} }}")
    graph = assert_agrees(model, [normal(2, tokens, 4)])
    assert primitives(graph) == ["Transpose", *["Unsqueeze"] * is_shielded, "Reshape"]
    assert not check(graph)


def test_a_backward_slice_starts_inside_its_axis():
    model = source(
        "(float[4] x) => (float[] y) { y = Slice(x, start, end, axes, step) }",
        **{name: [n] for name, n in {"start": 4, "end": 0, "axes": 0, "step": -1}.items()},
    )
    _, backward = assert_agrees(model, [normal(4)]).nodes
    assert backward.inputs[1].data == -1


def test_pytorch_gru_in_both_directions():
    text = """(float[T,N,4] x) => (float[] y, float[] h) {
        y, h = GRU<hidden_size=3, direction="bidirectional", linear_before_reset=1>(x, w, r, b) }"""
    model = source(text, w=normal(2, 9, 4), r=normal(2, 9, 3), b=normal(2, 18))
    assert_agrees(model, *TOKENS)


def test_branch_in_a_loop_whose_state_grows_then_a_second_branch():
    text = """(float[2] x, int64 n, bool flag) => (float[] y, float[] sums, float[] early) {
        early = Neg(x)
        grown, sums = Loop(n, , x) <body = pass (int64 i, bool go, float[] state)
            => (bool again, float[] longer, float[] sum) {
            again = Identity(go)
            sum = ReduceSum(state)
            piece = If(flag) <then_branch = a () => (float[] p) { p = Mul(x, sum) },
                              else_branch = b () => (float[] q) { q = Identity(early) }>
            longer = Concat<axis=0>(state, piece)
        }>
        y = If(flag) <then_branch = c () => (float[] r) { r = Abs(grown) },
                      else_branch = d () => (float[] s) { s = Concat<axis=0>(grown, x) }>
    }"""
    assert_agrees(source(text), [normal(2), 3, True], [normal(2), 1, False])


def test_a_constant_branch_is_still_given_an_argument():
    text = """(float[2] x, bool flag) => (float[] y) {
        y = If(flag) <then_branch = a () => (float[] p) { p = Neg(x) },
                      else_branch = b () => (float[] q) { q = Constant<value_floats=[1.0]>() }> }"""
    graph = assert_agrees(source(text), [normal(2), True], [normal(2), False])
    assert all(part.inputs for part in graph.subgraphs)


def test_functions_are_inlined_with_their_attributes():
    text = """(float[N,T,4] x) => (float[] y) {
        a = local.Leak<slope=0.3>(x) y = local.Leak<slope=2.0>(a) }
    <domain: "local", opset_import: ["": 20]>
    Leak <slope> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"""
    assert primitives(assert_agrees(source(text), *TOKENS)) == ["Activation"] * 2


def test_outputs_that_repeat_an_input_or_each_other_keep_their_names():
    text = """(float[N,T,4] x) => (float[] a, float[] b, float[] c) {
        a = Identity(x) b = Neg(x) c = Neg(x) }"""
    graph = assert_agrees(source(text), *TOKENS)
    assert [value.name for value in graph.inputs + graph.outputs] == ["x", "a", "b", "c"]


@pytest.mark.parametrize(("channels", "group"), [(64, 1), (200, 1), (200, 2)])
@pytest.mark.parametrize("weights_are_given", [False, True])
def test_integer_convolutions_are_exact(channels, group, weights_are_given):
    random = np.random.default_rng(0)
    x = random.integers(100, 256, (1, channels * group, 16, 16), np.uint8)
    w = random.integers(100, 256, (32, channels, 3, 3), np.uint8)
    given = f", uint8{list(w.shape)} w" if weights_are_given else ""
    text = f"""(uint8{list(x.shape)} x{given}) => (int32[] y) {{
        y = ConvInteger<pads=[1,1,1,1], group={group}>(x, w) }}"""
    feeds = {"x": x, "w": w} if weights_are_given else {"x": x}
    model = source(text) if weights_are_given else source(text, w=w)
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    converted = ohai.Model(ohai.convert(model, input_format="NCHW").to_bytes())
    np.testing.assert_array_equal(converted.predict(**feeds)[0], expected)


def test_a_nan_in_a_sampling_grid_spoils_only_its_own_pixel():
    model = source(
        "(float[1,2,4,4] x, float[1,3,3,2] grid) => (float[] y) { y = GridSample(x, grid) }"
    )
    grid = np.zeros((1, 3, 3, 2), np.float32)
    grid[0, 1, 1, 0] = np.nan
    converted = ohai.Model(ohai.convert(model, input_format="NCHW").to_bytes())
    (y,) = converted.predict(np.ones((1, 2, 4, 4), np.float32), grid)
    np.testing.assert_array_equal(np.delete(y.reshape(2, 9), 4, axis=1), 1)
