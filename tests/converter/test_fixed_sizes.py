"""A model converted at fixed sizes is right at other sizes, or refuses them."""

import numpy as np
import pytest
from helpers.onnx_sources import assert_agrees, primitives, source, to_nhwc
from helpers.single_node import normal

import ohai

FAR = 2**63 - 1
WEIGHTS = {
    "w": normal(2, 4, 3, 3),
    "w1": normal(1, 4, 3, 3),
    "w8": normal(8, 4, 3, 3),
    "w3d": normal(2, 4, 3, 2, 3),
    "up3d": normal(4, 2, 3, 2, 2),
    "gw": normal(2, 9, 4),
    "gr": normal(2, 9, 3),
    "lw": normal(1, 12, 4),
    "lr": normal(1, 12, 3),
}


def ints(name, *values):
    return f"{name} = Constant<value=int64[{len(values)}] {{{','.join(map(str, values))}}}>()"


def scales(*values):
    return f"s = Constant<value_floats={list(map(float, values))}>()"


def fixed(shape, body, opset=20):
    return source(f"(float{list(shape)} x) => (float[] y) {{ {body} }}", opset, **WEIGHTS)


def sliced(start, end, step):
    bounds = ints("s", start), ints("e", end), ints("a", 2), ints("t", step)
    return f"{' '.join(bounds)} y = Slice(x, s, e, a, t)"


IMAGES = (1, 4, 9, 7), (1, 4, 8, 12), (3, 4, 6, 5)
VOLUMES = (1, 4, 5, 5, 4), (2, 4, 6, 4, 5)
SEQUENCES = (8, 2, 4), (12, 2, 4), (3, 5, 4)
SAME = 'strides=[2,2], auto_pad="SAME_UPPER"'
GRU = 'y = GRU<hidden_size=3, direction="bidirectional", linear_before_reset=1>(x, gw, gr)'
RESIZABLE = {
    "short GRU": (GRU, SEQUENCES),
    "long GRU": (GRU, [(20, 1, 4), *SEQUENCES]),
    "GRU primitive": (GRU.replace("reset=1", "reset=0"), SEQUENCES),
    "LSTM": ("y = LSTM<hidden_size=3>(x, lw, lr)", SEQUENCES[:2]),
    "clipped LSTM": ("y = LSTM<hidden_size=3, clip=0.5>(x, lw, lr)", SEQUENCES),
    "SAME convolution": (f"y = Conv<{SAME}>(x, w)", IMAGES),
    "SAME volume": ('y = Conv<strides=[2,2,2], auto_pad="SAME_UPPER">(x, w3d)', VOLUMES),
    "SAME maximum": (f"y = MaxPool<kernel_shape=[3,3], {SAME}>(x)", IMAGES),
    "SAME average with its padding": (
        f"y = AveragePool<kernel_shape=[3,3], count_include_pad=1, {SAME}>(x)",
        IMAGES,
    ),
    "SAME norm": (f"y = LpPool<kernel_shape=[3,3], {SAME}>(x)", IMAGES),
    "ceil_mode": ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)", IMAGES),
    "empty auto_pad": ('y = Conv<auto_pad="", pads=[1,0,0,1]>(x, w)', IMAGES),
    **{
        f"{mode} padding": (
            f'{ints("p", 0, 0, 2, 0, 0, 0, 1, 3)} y = Pad<mode="{mode}">(x, p)',
            IMAGES,
        )
        for mode in ("edge", "wrap", "reflect")
    },
    "cubic": (f'{scales(1, 1, 2, 1.5)} y = Resize<mode="cubic">(x, , s)', IMAGES),
    "given sizes": (f'{ints("n", 1, 4, 18, 14)} y = Resize<mode="linear">(x, , , n)', IMAGES[:2]),
    "reversed from the end": (sliced(FAR, -FAR, -1), IMAGES),
    "reversed from inside": (sliced(8, 1, -2), [(1, 4, 7, 7), (1, 4, 12, 7), *IMAGES]),
    "reversed to a negative end": (sliced(7, -5, -1), IMAGES),
    "negative coordinates": (
        "i = Constant<value=int64[2,2] {-1,0,1,-2}>() y = GatherND(x, i)",
        SEQUENCES,
    ),
    "negative elements": (
        "i = Constant<value=int64[1,1,2] {-1,-2}>() y = GatherElements(x, i)",
        SEQUENCES,
    ),
    "last of equals": ("i = ArgMax<select_last_index=1>(x) y = Cast<to=1>(i)", SEQUENCES),
    "one channel": ("y = Conv(x, w1)", IMAGES),
    "rows of eight": (
        f"c = Conv(x, w8) g = GlobalAveragePool(c) {ints('t', -1, 8)} y = Reshape(g, t)",
        IMAGES,
    ),
    "pixels of eight": (f"c = Conv(x, w8) {ints('t', -1, 8)} y = Reshape(c, t)", IMAGES),
    "batch from a shape": (
        f"""c = Conv(x, w) n = Shape<end=1>(c) {ints("r", -1)}
        t = Concat<axis=0>(n, r) y = Reshape(c, t)""",
        IMAGES,
    ),
}
# Each has its sizes built in, which is faster, unless it is converted with -1 for them.
GUARDED = {
    "SAME_LOWER": 'y = Conv<strides=[2,2], auto_pad="SAME_LOWER">(x, w)',
    "SAME_LOWER pool": """y = AveragePool<kernel_shape=[2,3], strides=[2,2],
        auto_pad="SAME_LOWER">(x)""",
    "fractional scales": f'{scales(1, 1, 1.5, 0.6)} y = Resize<mode="linear">(x, , s)',
    "aligned corners": f"""{scales(1, 1, 1.5, 1.5)}
        y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, , s)""",
    "a folded shape": "s = Shape<start=2>(x) f = Cast<to=1>(s) p = ReduceProd(f) y = Div(x, p)",
    "an input read only for its shape": """s = Shape<start=2>(x)
        z = ConstantOfShape(s) e = EyeLike(z) y = Softmax(e)""",
    "halves": "a, y = Split<axis=2, num_outputs=2>(x)",
    "a slice that takes all at first": sliced(0, 9, 1),
}


def samples(shapes):
    return [[normal(*shape)] for shape in shapes]


@pytest.mark.parametrize(("body", "shapes"), RESIZABLE.values(), ids=list(RESIZABLE))
def test_right_at_other_sizes(body, shapes):
    assert_agrees(fixed(shapes[0], body), *samples(shapes))


@pytest.mark.parametrize("body", GUARDED.values(), ids=list(GUARDED))
def test_a_built_in_size_is_guarded_and_the_advice_works(body):
    model = fixed(IMAGES[0], body)
    converted = ohai.Model(ohai.convert(model).to_bytes())
    assert_agrees(model, [normal(*IMAGES[0])])
    for shape in (1, 4, 10, 7), (1, 4, 21, 3):
        with pytest.raises(ohai.Error, match=r"with -1 in the input shape for axis [23] of x"):
            converted.predict(to_nhwc(normal(*shape)))
    assert_agrees(model, *samples(IMAGES), input_shapes={"x": (-1, 4, -1, -1)}, verify=True)


def test_only_the_axes_that_are_built_in_are_guarded():
    assert_agrees(fixed(IMAGES[0], GUARDED["SAME_LOWER"]), [normal(3, 4, 9, 7)])


def test_an_ordinary_network_gains_no_node_and_declares_its_shapes():
    body = f"c = Conv<{SAME}>(x, w8) r = Relu(c) g = GlobalAveragePool(r) y = Flatten(g)"
    graph = ohai.convert(fixed(IMAGES[0], body)).graph
    assert primitives(graph) == ["Conv2DFusion", "AvgPoolFusion", "Flatten"]
    assert [node.outputs[0].type.shape for node in graph.nodes] == [
        (1, 5, 4, 8),
        (1, 1, 1, 8),
        (1, 8),
    ]


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_a_guard_takes_a_form_that_devices_run(dtype):
    text = f"""({dtype}[2,3] x, float[2] unread) => (float[] y) {{
        f = Cast<to=1>(x) n = Size(x) d = Cast<to=1>(n) y = Div(f, d) }}"""
    conversion = ohai.convert(source(text))
    assert not conversion.warnings
    converted = ohai.Model(conversion.to_bytes())
    np.testing.assert_allclose(converted.predict(np.ones((2, 3), dtype), normal(5))[0], 1 / 6)
    with pytest.raises(ohai.Error, match="is built in"):
        converted.predict(np.ones((3, 3), dtype), normal(2))


def test_an_empty_cache_is_not_taken_to_stay_empty():
    text = "(float[2,0] past, float[2,3] x) => (float[] y) { y = Concat<axis=1>(past, x) }"
    converted = ohai.Model(ohai.convert(source(text)).to_bytes())
    x = normal(2, 3)
    np.testing.assert_array_equal(converted.predict(normal(2, 0), x)[0], x)
    with pytest.raises(ohai.Error, match="axis 1 of past"):
        converted.predict(normal(2, 1), x)


def test_a_batch_norm_after_a_loop_takes_a_form_that_devices_can_build():
    body = f"""{GRU.replace("y =", "o =")} b = Constant<value_floats=[0.5, 2.0]>()
        n = BatchNormalization(o, b, b, b, b) y = Relu(n)"""
    graph = assert_agrees(fixed(SEQUENCES[0], body), *samples(SEQUENCES))
    assert not any("ScaleFusion" in primitives(part) for part in graph.subgraphs)


def test_a_short_recurrent_layer_can_still_be_trained():
    body = f"{GRU.replace('y =', 'o, h =')} {ints('a', 0)} y = ReduceSum<keepdims=0>(h, a)"
    assert not ohai.convert(fixed(SEQUENCES[0], body), trainable=True).graph.subgraphs


@pytest.mark.parametrize(
    "body",
    [
        "y = Flatten<axis=2>(x)",
        "y = Flatten<axis=0>(x)",
        "t = Transpose<perm=[1,2,0]>(x) y = Flatten<axis=2>(t)",
        "t = Transpose<perm=[2,0,1]>(x) s = Shape(t) y = Reshape<allowzero=1>(x, s)",
        "s = Shape(x) z = Abs(s) y = Reshape(x, z)",
    ],
)
@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_computed_shape_may_hold_zeros(body, is_fixed):
    for shape in (0, 3, 0), (2, 0, 0), (0, 0, 4), (2, 0, 4), (0, 3, 4), (2, 3, 4):
        options = {} if is_fixed else {"input_shapes": {"x": (-1, -1, -1)}}
        assert_agrees(fixed(shape, body), [normal(*shape)], **options)


@pytest.mark.parametrize("allowzero", [0, 1])
def test_a_zero_in_a_given_shape_means_what_allowzero_says(allowzero):
    text = f"""(float[A,B,C] x, int64[3] s) => (float[] y) {{
        y = Reshape<allowzero={allowzero}>(x, s) }}"""
    assert_agrees(source(text), [normal(0, 3, 4), [0, 0, 2]], [normal(2, 3, 0), [0, 5, 0]])


@pytest.mark.parametrize(
    "attributes",
    [
        "strides=[1,2,2]",
        "strides=[2,1,2], pads=[1,0,1,2,1,0], output_padding=[1,0,1]",
        "strides=[4,2,1], output_padding=[3,0,0], group=2",
        "strides=[3,1,1], dilations=[2,1,2]",
        'strides=[2,2,2], auto_pad="SAME_UPPER"',
    ],
)
def test_transposed_convolution_of_a_volume(attributes):
    model = fixed(VOLUMES[0], f"y = ConvTranspose<{attributes}>(x, up3d)")
    assert_agrees(model, *samples(VOLUMES[:1]))
    assert_agrees(model, *samples(VOLUMES), input_shapes={"x": (-1, 4, -1, -1, -1)})


def test_shrinking_to_the_nearest_pixel_in_opset_10():
    model = fixed(IMAGES[0], "s = Constant<value=float[4] {1,1,0.6,1.5}>() y = Resize(x, s)", 10)
    assert_agrees(model, *samples(IMAGES[:1]))


def test_squeezed_indices_of_nonzero_elements():
    text = """(float[4] x, float[4,3] boxes) => (float[] y) {
        hit = Greater(x, zero) at = NonZero(hit) rows = Transpose(at) flat = Squeeze(rows)
        kept = Gather(boxes, flat) y = Slice(kept, one, three, last) }"""
    model = source(text, zero=np.float32(0), one=[1], three=[3], last=[-1])
    masks = np.float32([[0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 0]])
    assert_agrees(model, *([mask, normal(4, 3)] for mask in masks))
