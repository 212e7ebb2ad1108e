"""Operators that have no primitive of their own, at several sizes from one file."""

import numpy as np
import pytest
from helpers.onnx_sources import assert_agrees, primitives, source
from helpers.single_node import normal

import ohai

RANDOM = np.random.default_rng(0)


def test_layer_norm_before_its_opset():
    text = "(float[N,4] x) => (float[] y) { y = LayerNormalization<axis=-1, epsilon=0.1>(x, g, b) }"
    model = source(text, 14, g=normal(4), b=normal(4, seed=1))
    assert primitives(assert_agrees(model, [normal(3, 4)])) == ["LayerNormFusion"]


@pytest.mark.parametrize(
    ("opset", "attributes"),
    [
        (10, "sampling_ratio=2"),
        (10, 'mode="max"'),
        (16, 'mode="avg"'),
        (16, 'sampling_ratio=3, coordinate_transformation_mode="output_half_pixel"'),
    ],
)
def test_roi_align(opset, attributes):
    text = f"""(float[N,3,H,W] x, float[R,4] boxes, int64[R] images) => (float[] y) {{
        y = RoiAlign<output_height=2, output_width=3, spatial_scale=0.5, {attributes}>(x, boxes,
        images) }}"""
    boxes = np.float32([[1, 2, 9, 13], [-7, -5, 40, 11], [3, 3, 3.5, 3], [10, 0, 17, 30]])
    assert_agrees(
        source(text, opset),
        [normal(2, 3, 9, 11), boxes, [1, 0, 1, 1]],
        [normal(1, 3, 5, 4), boxes[:1], [0]],
        [normal(1, 3, 5, 4), boxes[:0], np.zeros(0, int)],
    )


def test_col2im():
    text = """(float[N,12,L] x, int64[2] image) => (float[] y) {
        y = Col2Im<strides=[2,1], dilations=[1,2], pads=[1,0,2,1]>(x, image, block) }"""
    model = source(text, block=[3, 2])
    assert_agrees(model, [normal(2, 12, 12), [5, 5]], [normal(1, 12, 24), [7, 7]])


@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
@pytest.mark.parametrize("kind", ["uint8", "uint16", "uint32", "uint64"])
def test_bit_shift(kind, direction):
    text = f"""({kind}[N] x, {kind}[M,1] n) => ({kind}[] y) {{
        y = BitShift<direction="{direction}">(x, n) }}"""
    bounds = np.iinfo(kind)
    x = RANDOM.integers(0, bounds.max, 9, kind, endpoint=True)
    places = np.arange(bounds.bits + 3, dtype=kind)[:, None]
    (y,) = ohai.Model(ohai.convert(source(text), warn=[].append).to_bytes()).predict(x, places)
    np.testing.assert_array_equal(
        y, x << places if direction == "LEFT" else x >> places, strict=True
    )


@pytest.mark.parametrize("is_sorted", [0, 1])
@pytest.mark.parametrize(
    ("declared", "axis"),
    [("float[N,M]", ""), ("int64[N,2]", ", axis=0"), ("int8[N,M]", ", axis=-1")],
)
def test_unique(declared, axis, is_sorted):
    kind = declared.split("[")[0]
    text = f"""({declared} x) => ({kind}[] y, int64[] firsts, int64[] groups, int64[] counts) {{
        y, firsts, groups, counts = Unique<sorted={is_sorted}{axis}>(x) }}"""
    shapes = [(40, 2), (1, 2), (3, 50) if "M" in declared else (3, 2)]
    dtype = "float32" if kind == "float" else kind
    assert_agrees(source(text), *([RANDOM.integers(-2, 2, s).astype(dtype)] for s in shapes))


@pytest.mark.parametrize(("side", "needs_primitive"), [(2, False), (3, False), (5, True)])
def test_determinant(side, needs_primitive):
    text = f"""(float[N,{side},2,{side}] x) => (float[] y) {{
        t = Transpose<perm=[0,2,1,3]>(x) y = Det(t) }}"""
    converted = assert_agrees(source(text), *([normal(n, side, 2, side)] for n in (1, 4)))
    assert ("Custom" in primitives(converted)) == needs_primitive


def test_an_axis_is_not_opened_by_trading_a_warning_for_a_refusal():
    model = source("(float[N,3,3] x) => (float[] y) { y = Det(x) }")  # Its guards earn a warning.
    assert "Custom" not in primitives(assert_agrees(model, [normal(2, 3, 3)]))


def test_sizes_are_followed_through_any_short_move():
    text = """(float[N,3] x) => (float[] y) {
        s = Shape(x) twice = Tile(s, two) three = Gather(twice, last) f = Cast<to=1>(three)
        y = Mul(x, f) }"""
    converted = assert_agrees(source(text, two=[2], last=[3]), [normal(4, 3)])
    assert "TileFusion" not in primitives(converted)
