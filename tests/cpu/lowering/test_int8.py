"""The int8 kernels on every instruction set, against integer arithmetic in numpy."""

import itertools
import math

import numpy as np
import pytest
from helpers import engines
from helpers.single_node import table

from ohai.graph import Graph, Quantization
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.expanding import BroadcastTo
from ohai.ops.integer import IntegerProduct, LookUp, QuantizedArithmetic, QuantizedLayer
from ohai.ops.joining import Concat
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion
from ohai.ops.quantization import (
    Dequantize,
    DynamicDequantize,
    DynamicQuant,
    QuantDTypeCast,
    Quantize,
)
from ohai.ops.slicing import ReverseV2
from ohai.passes.optimize import fuse

grid = Quantization.per_tensor
NONE, RELU, RELU6 = ActivationType.NO_ACTIVATION, ActivationType.RELU, ActivationType.RELU6


def int8s(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(-128, 128, shape, np.int8)


def run(graph, inputs, as_one=None):
    """Each output, stacked over the instruction sets. All nodes must be native.

    `as_one` is the operator that the graph must end in.
    """
    results = {}
    for engine in engines.ENGINES:
        executor = engine.executor(graph)
        outputs = engines.run(executor, inputs)
        assert not executor.python_nodes
        for a, b in zip(outputs, results.setdefault(engine.isa, outputs), strict=True):
            np.testing.assert_array_equal(a, b, f"threads change the result on {engine}")
    if as_one is not None:
        assert type(fuse(graph, [value.type for value in graph.inputs]).nodes[-1].op) is as_one
    return [np.stack(each) for each in zip(*results.values(), strict=True)]


def run_between(core, inputs, target, constants=(), bias=None, as_one=QuantizedLayer):
    """`core` between conversions. `inputs` and `constants` are pairs of an array and its grid."""
    graph = Graph()
    values = [graph.input(f"in{i}", x.shape, x.dtype) for i, (x, _) in enumerate(inputs)]
    values += [graph.constant(x) for x, _ in constants]
    real = [
        apply(graph, Dequantize(quantization=own), value)
        for value, (_, own) in zip(values, [*inputs, *constants], strict=True)
    ]
    real += [] if bias is None else [graph.constant(bias)]
    graph.outputs = [apply(graph, Quantize(quantization=target), apply(graph, core, *real))]
    return run(graph, [x for x, _ in inputs], as_one)[0]


def apply(graph, op, *inputs):
    return graph.add_node(op, inputs, 1).outputs[0]


def centred(q, own):
    return q.astype(np.int64) - own.along_axis(own.zero_point, q.ndim)


def real(q, own):
    return centred(q, own) * own.along_axis(own.scale, q.ndim).astype(np.float64)


def times(whole, factors):
    """As gemmlowp rounds a product with a 31-bit fraction, then its division by a power of 2."""
    fraction, exponent = np.frexp(np.asarray(factors, np.float64))
    product = (whole << exponent.clip(0)) * np.floor(fraction * 2**31 + 0.5).astype(np.int64)
    nudged = product + np.where(product >= 0, 2**30, 1 - 2**30)
    high, right = np.sign(nudged) * (abs(nudged) // 2**31), np.int64(-exponent).clip(0)
    mask = 2**right - 1
    return (high >> right) + ((high & mask) > mask // 2 + (high < 0))


def assert_steps(result, steps, target, activation=NONE):
    zero = int(target.zero_point[0])
    high = math.floor(6 / target.scale[0] + 0.5) + zero if activation == RELU6 else 127
    expected = (steps + zero).clip(zero if activation else -128, min(high, 127))
    assert_all_equal(result, expected.astype(np.int8))


def assert_layer(result, sums, source, weights, target, bias=0, activation=NONE):
    """`sums` are those of the centred integers."""
    whole = np.rint(bias / (source.scale.astype(np.float64) * weights.scale)).astype(np.int64)
    factors = np.float64(source.scale * weights.scale) / target.scale
    assert_steps(result, times(sums + whole, factors), target, activation)


def assert_nearest(result, exact, target, activation=NONE):
    """Each result is a nearest step. Only single precision's doubt about a tie is forgiven."""
    exact = exact.clip(*{RELU: (0, None), RELU6: (0, 6)}.get(activation, (-np.inf, None)))
    steps = (exact / target.scale + target.zero_point).clip(-128, 127)
    for each in result:
        assert (each.dtype, each.shape) == (np.int8, steps.shape)
        np.testing.assert_allclose(each, steps, rtol=0, atol=0.5002)


def assert_all_equal(result, expected):
    for each in result:
        np.testing.assert_array_equal(each, expected, strict=True)


def convolve(x, w, stride, dilation, pads, groups):
    x = np.pad(x, ((0, 0), pads[:2], pads[2:], (0, 0)))
    reach = [(size - 1) * step + 1 for size, step in zip(w.shape[1:3], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, reach, (1, 2))
    windows = windows[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]
    pairs = zip(np.split(windows, groups, 3), np.split(w, groups), strict=True)
    return np.concatenate([np.einsum("nyxcij,oijc->nyxo", *pair) for pair in pairs], 3)


def layer_grids(columns, depth, axis=0, weight_zero=0):
    scales = np.linspace(0.5, 1, columns, dtype=np.float32) / (100 * np.sqrt(depth, dtype="f"))
    weights = Quantization(scales, np.full(columns, weight_zero, np.int32), axis)
    return grid(0.05, -37), weights, grid(0.04, -11), np.linspace(-1, 1, columns, dtype="f")


def check_convolution(shape, filters, stride=(1, 1), dilation=(1, 1), pads=(0, 0, 0, 0), **others):
    x, w, groups = int8s(*shape), int8s(*filters), shape[3] // filters[3]
    source, weights, target, bias = layer_grids(len(w), w[0].size, 0, others.get("weight_zero", 0))
    activation = others.get("activation", NONE)
    core = Conv2DFusion(
        kernel_size=filters[1:3],
        stride=stride,
        dilation=dilation,
        pad_list=pads,
        group=groups,
        activation_type=activation,
    )
    result = run_between(core, [(x, source)], target, [(w, weights)], bias)
    sums = convolve(centred(x, source), centred(w, weights), stride, dilation, pads, groups)
    assert_layer(result, sums, source, weights, target, bias, activation)


ONE = (1, 1, 1, 1)
CONVOLUTIONS = {
    "pointwise": ((2, 5, 7, 24), (40, 1, 1, 24), {"activation": RELU6}),
    "strided pointwise": ((1, 9, 8, 16), (17, 1, 1, 16), {"stride": (2, 3)}),
    "padded pointwise": ((1, 3, 4, 5), (8, 1, 1, 5), {"pads": (2, 0, 1, 3)}),
    "stem": ((1, 33, 31, 3), (32, 7, 7, 3), {"stride": (2, 2), "pads": (3, 3, 3, 3)}),
    "one channel": ((2, 6, 6, 1), (3, 3, 3, 1), {"pads": ONE, "activation": RELU}),
    "dilated": ((1, 9, 11, 6), (9, 3, 2, 6), {"dilation": (2, 3), "pads": (2, 1, 4, 3)}),
    "all padding": ((1, 2, 2, 4), (5, 2, 2, 4), {"pads": (5, 5, 5, 5)}),
    "two groups": ((1, 8, 8, 10), (18, 3, 3, 5), {"pads": ONE}),
    "many groups": ((2, 6, 5, 64), (48, 3, 3, 4), {"pads": ONE, "weight_zero": 9}),
    "many blocks": ((1, 41, 37, 20), (24, 1, 1, 20), {"weight_zero": -128}),
    "split columns": ((1, 3, 3, 80), (200, 3, 3, 80), {"pads": ONE}),
    "tall depthwise": ((1, 9, 9, 16), (16, 4, 3, 1), {"stride": (3, 1), "dilation": (2, 1)}),
    "shifted depthwise": ((1, 4, 4, 17), (17, 3, 3, 1), {"pads": (4, 4, 9, 9), "weight_zero": 127}),
    "narrow depthwise": ((1, 5, 9, 9), (9, 3, 3, 1), {}),
    "wide depthwise": ((1, 6, 13, 19), (19, 2, 7, 1), {"stride": (1, 3), "pads": (1, 0, 4, 5)}),
    "dilated depthwise": ((2, 7, 9, 16), (16, 3, 3, 1), {"dilation": (2, 2), "pads": ONE}),
    "two filters a channel": ((1, 5, 5, 8), (16, 3, 3, 1), {}),
    "few channels": ((1, 5, 5, 3), (3, 3, 3, 1), {}),
    "winograd": ((1, 12, 12, 32), (32, 3, 3, 32), {"pads": ONE, "activation": RELU}),
    "ragged winograd": ((2, 7, 9, 36), (21, 3, 3, 36), {"pads": (0, 2, 3, 0), "weight_zero": 127}),
    "one winograd tile": ((1, 3, 3, 32), (4, 3, 3, 32), {}),
    "a zero point each": ((1, 4, 5, 12), (20, 2, 2, 12), {"weight_zero": np.arange(-100, 100, 10)}),
}


@table("shape, filters, options", CONVOLUTIONS)
def test_convolution(shape, filters, options):
    check_convolution(shape, filters, **options)


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("stride", [1, 2])
def test_depthwise_at_tile_edges(size, stride):
    for width, channels in (1, 16), (7, 21), (8, 32), (14, 17), (45, 35):
        shape, filters, pads = (2, 6, width, channels), (channels, size, size, 1), (size // 2,) * 4
        check_convolution(shape, filters, (stride, stride), pads=pads, activation=RELU6)


@pytest.mark.parametrize(("size", "stride"), [(3, 2), (10, 1)])
def test_depthwise_down_an_image_one_pixel_wide(size, stride):
    check_convolution((2, 23, 1, 19), (19, size, 1, 1), (stride, 1), pads=(1, 2, 0, 0))


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 7, 8, 9, 15, 17])
def test_product_at_tile_edges(rows):
    depths, widths = (
        (1, 3, 4, 15, 16, 17, 33, 63, 64, 65, 130),
        (1, 4, 7, 8, 9, 16, 24, 31, 32, 37, 48),
    )
    for depth, columns in zip(depths, widths, strict=True):
        x, w = int8s(rows, depth), int8s(depth, columns)
        source, weights, target, bias = layer_grids(columns, depth, axis=1)
        result = run_between(MatMulFusion(), [(x, source)], target, [(w, weights)], bias)
        assert_layer(
            result, centred(x, source) @ centred(w, weights), source, weights, target, bias
        )


def test_layers_read_reversed_and_repeated_views():
    source, weights, target, _ = layer_grids(16, 144)
    x = int8s(1, 6, 9, 16)
    views = [(ReverseV2(axis=(axis,)), x, np.flip(x, axis)) for axis in (1, 2, 3)]
    views.append((BroadcastTo(shape=x.shape), x[:, :, :1], np.broadcast_to(x[:, :, :1], x.shape)))
    for (move, given, seen), shape in itertools.product(views, [(1, 1, 16), (3, 3, 16), (3, 3, 1)]):
        graph, w, groups = Graph(), int8s(16, *shape), 16 // shape[2]
        moved = apply(graph, move, graph.input("x", given.shape, given.dtype))
        left = apply(graph, Dequantize(quantization=source), moved)
        right = apply(graph, Dequantize(quantization=weights), graph.constant(w))
        core = Conv2DFusion(kernel_size=shape[:2], stride=(1, 1), dilation=(1, 1), group=groups)
        graph.outputs = [
            apply(graph, Quantize(quantization=target), apply(graph, core, left, right))
        ]
        sums = convolve(
            centred(seen, source), centred(w, weights), (1, 1), (1, 1), (0,) * 4, groups
        )
        assert_layer(run(graph, [given], QuantizedLayer)[0], sums, source, weights, target)


@pytest.mark.parametrize("groups", [1, 16])
def test_layers_that_share_weights_keep_their_own_grids_and_biases(groups):
    x, w = int8s(1, 5, 5, 16), int8s(16, 3, 3, 16 // groups)
    _, weights, target, bias = layer_grids(16, w[0].size)
    core = Conv2DFusion(kernel_size=(3, 3), stride=(1, 1), dilation=(1, 1), group=groups)
    layers = [(grid(0.05), bias), (grid(0.05, 50), bias), (grid(0.03), bias), (grid(0.05), -bias)]
    graph = Graph()
    given = graph.input("x", x.shape, x.dtype)
    right = apply(graph, Dequantize(quantization=weights), graph.constant(w))
    for source, own in layers:
        left = apply(graph, Dequantize(quantization=source), given)
        sums = apply(graph, core, left, right, graph.constant(own))
        graph.outputs.append(apply(graph, Quantize(quantization=target), sums))
    for result, (source, own) in zip(run(graph, [x], QuantizedLayer), layers, strict=True):
        sums = convolve(centred(x, source), centred(w, weights), (1, 1), (1, 1), (0,) * 4, groups)
        assert_layer(result, sums, source, weights, target, own)


def test_other_forms_of_product():
    x, w = int8s(2, 12, 5), int8s(10, 12)
    source, weights, target, _ = layer_grids(10, 12)
    a, b = centred(x, source), centred(w, weights)
    for core, sums in (
        (MatMulFusion(transpose_a=True, transpose_b=True), a.swapaxes(1, 2) @ b.T),
        (FullConnection(), a.reshape(10, 12) @ b.T),
    ):
        result = run_between(core, [(x, source)], target, [(w, weights)])
        assert_layer(result, sums, source, weights, target)


@pytest.mark.parametrize(("value", "zero_point"), [(127, -128), (-128, 127)])
def test_the_largest_sums_are_exact(value, zero_point):
    """Every product is 255 squared. The bias takes them away, and leaves one product's change."""
    depth, own = 1 << 14, grid(1, zero_point)
    x, w = np.full((5, depth), value, np.int8), np.full((17, depth), value, np.int8)
    x[:, 0] -= np.sign(value) * np.arange(5, dtype=np.int8)
    bias = np.full(17, -depth * 255.0**2, np.float32)
    result = run_between(FullConnection(), [(x, own)], grid(256), [(w, own)], bias)
    assert_all_equal(result, np.broadcast_to(-np.arange(5, dtype=np.int8)[:, None], (5, 17)))


@pytest.mark.parametrize(("spread", "zero"), [(8, 0), (17, 0), (28, 0), (20, 13), (45, -9)])
def test_no_weights_overflow_the_quick_products(spread, zero):
    """Each spread has its own share of neighbours that 16 bits cannot sum at the ends of int8."""
    random = np.random.default_rng(spread)
    x = random.choice(np.int8([-128, 127, 127, 127]), (7, 203))
    w = (random.normal(zero, spread, (2, 45, 203)).clip(-128, 127)).astype(np.int8)
    w[0, 3, 8:16], w[1, 44, -8:] = 127, -128
    source, weights, target = grid(1, 5), grid(1, zero), grid(30 * spread)
    x, w = np.tile(x, 2).reshape(1, 1, 7, -1), w.reshape(90, 1, 1, -1)
    core = Conv2DFusion(stride=(1, 1), dilation=(1, 1), group=2)
    sums = convolve(centred(x, source), centred(w, weights), (1, 1), (1, 1), (0,) * 4, 2)
    result = run_between(core, [(x, source)], target, [(w, weights)])
    assert_layer(result, sums, source, weights, target)


@pytest.mark.parametrize("groups", [1, 32])
def test_rounding_at_every_kind_of_factor(groups):
    """Powers of two make ties, and the others come as near to them as any layer does."""
    random = np.random.default_rng(0)
    scales = np.float32([*2.0 ** np.arange(-12, 4), *2 ** random.uniform(-25, 2, 16)])
    weights = Quantization(scales, np.zeros(32, np.int32))
    x, source, target = int8s(1, 40, 50, 32), grid(1, 3), grid(1, -20)
    filters = np.int8(np.minimum(1 / scales, 127) + 1 / 2).clip(1).reshape(32, 1, 1, 1)
    w = filters * (np.eye(32, dtype=np.int8)[:, None, None] if groups == 1 else np.int8(1))
    bias = np.float32(np.rint(random.uniform(-30, 30, 32) / scales) * np.float64(scales))
    core = Conv2DFusion(stride=(1, 1), dilation=(1, 1), group=groups)
    result = run_between(core, [(x, source)], target, [(w, weights)], bias)
    assert_layer(result, centred(x, source) * filters.ravel(), source, weights, target, bias)


def test_results_beyond_int32_saturate():
    x, w, target = int8s(4, 64), int8s(8, 64), grid(1e-9)
    result = run_between(FullConnection(), [(x, grid(1))], target, [(w, grid(1))], as_one=None)
    assert_nearest(result, real(x, grid(1)) @ real(w, grid(1)).T, target)


def check_arithmetic(kind, a, b, left, right, target, activation=NONE):
    core = kind(activation_type=activation)
    result = run_between(core, [(a, left), (b, right)], target, as_one=QuantizedArithmetic)
    x, y = centred(a, left), centred(b, right)
    if kind is MulFusion:
        steps = times(x * y, left.scale * right.scale / target.scale)
    else:
        common = 2 * np.maximum(left.scale, right.scale, dtype=np.float64)
        x, y = times(x << 20, left.scale / common), times(y << 20, right.scale / common)
        steps = times(x + y if kind is AddFusion else x - y, common / 2**20 / target.scale)
    assert_steps(result, steps, target, activation)


@pytest.mark.parametrize("kind", [AddFusion, SubFusion, MulFusion])
def test_arithmetic(kind):
    grids = grid(0.03, 20), grid(0.021, -128), grid(0.05, -60)
    shapes = [((n,), (n,)) for n in (1, 15, 16, 31, 32, 33, 40_001)]
    for index, pair in enumerate([*shapes, ((3, 5, 37), (37,)), ((1,), (70,)), ((4, 1), (4, 35))]):
        a, b = int8s(*pair[0]), int8s(*pair[1], seed=1)
        check_arithmetic(kind, a, b, *grids, (NONE, RELU, RELU6)[index % 3])


@pytest.mark.parametrize("kind", [AddFusion, SubFusion, MulFusion])
def test_arithmetic_on_every_pair_of_bytes(kind):
    every = np.arange(-128, 128, dtype=np.int8)
    usual = (0.5, 0.25, 1), (0.0371, 0.0113, 0.0452), (1e-4, 0.7, 0.61)
    for scales in *usual, (0.31, 0.29, 0.002), (0.3, 0.30001, 1e-5):
        check_arithmetic(kind, every[:, None], every, *map(grid, scales, (7, -100, 30)))


@pytest.mark.parametrize("channels", [1, 5, 8, 19, 32, 45, 64, 70])
def test_pooling(channels):
    x, own = int8s(2, 7, 8, channels), grid(0.1, 3)
    padded = np.pad(real(x, own), ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    for kind, fold, target, as_one in (
        (MaxPoolFusion, np.nanmax, own, MaxPoolFusion),
        (MaxPoolFusion, np.nanmax, grid(0.2), MaxPoolFusion),
        (AvgPoolFusion, np.nanmean, own, None),
    ):
        core = kind(kernel_size=(3, 3), strides=(2, 2), pad=ONE, round_mode=0)
        result = run_between(core, [(x, own)], target, as_one=as_one)
        assert_nearest(result, fold(windows, (4, 5)), target)


def test_curves_and_joins():
    x, source, target = int8s(9, 111), grid(0.02, 5), grid(1 / 128)
    curve = Activation(activation_type=ActivationType.TANH)
    result = run_between(curve, [(x, source)], target, as_one=LookUp)
    assert_nearest(result, np.tanh(real(x, source)), target)
    parts = [(x, source), (int8s(9, 1), grid(0.003, -9)), (int8s(9, 4), target)]
    joined = np.concatenate([real(*part) for part in parts], 1)
    assert_nearest(run_between(Concat(axis=1), parts, target, as_one=Concat), joined, target)


def run_alone(op, x, outputs=1):
    graph = Graph()
    graph.outputs = list(graph.add_node(op, [graph.input("x", x.shape, x.dtype)], outputs).outputs)
    return run(graph, [x])


@pytest.mark.parametrize("dtype", [np.dtype("int8"), np.dtype("uint8")])
def test_quantize_is_the_reference_bit_for_bit(dtype):
    odd = [np.nan, np.inf, -np.inf, 1e30, 0.24999999, -0.24999999]
    x = np.append(np.arange(-600, 599) / 4, odd).astype(np.float32).reshape(5, 241)
    scales, zero_points = np.linspace(0.1, 2, 241, dtype="f"), np.arange(241, dtype=np.int32)
    by_row = Quantization(scales[:5], zero_points[:5], 0)
    for own in grid(0.5), grid(0.3, 100), by_row, Quantization(scales, zero_points, 1):
        op = Quantize(quantization=own, dtype=dtype)
        assert_all_equal(run_alone(op, x)[0], op.reference(x))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_tables_and_reals_of_every_byte(dtype):
    x = np.random.default_rng(0).permutation(np.arange(777)).astype(dtype)
    table = int8s(256)
    assert_all_equal(run_alone(LookUp(table=table), x)[0], table[x.astype(int) % 256])
    reals = (x.astype(np.float32) - 9) * np.float32(0.3)
    assert_all_equal(run_alone(Dequantize(quantization=grid(0.3, 9)), x)[0], reals)


def test_casts_between_signed_and_unsigned():
    signed, unsigned = np.arange(-128, 128, dtype=np.int8), np.arange(256, dtype=np.uint8)
    assert_all_equal(run_alone(QuantDTypeCast(dst_t=37), signed)[0], unsigned)
    assert_all_equal(run_alone(QuantDTypeCast(dst_t=32), unsigned)[0], signed)


DYNAMIC = {
    "asymmetric": (DynamicQuant(), 0, IntegerProduct),
    "symmetric": (DynamicQuant(symmetric=True), 0, IntegerProduct),
    "far from zero": (DynamicQuant(), 300, IntegerProduct),
    "by row": (DynamicQuant(prefer_axes=(0, 1)), 1, None),
}


@table("op, centre, as_one", DYNAMIC)
def test_dynamic_product(op, centre, as_one):
    for shape, columns in ((1, 1, 1), 3), ((1, 1, 50), 16), ((2, 7, 33), 29):
        x, w = int8s(*shape).astype(np.float32) / 50 + centre, int8s(shape[2], columns)
        q, scale, zero_point = expected = op.reference(x)
        for result, wanted in zip(run_alone(op, x, 3), expected, strict=True):
            assert_all_equal(result, wanted)

        _, weights, _, bias = layer_grids(columns, shape[2], axis=1, weight_zero=3)
        graph = Graph()
        parts = graph.add_node(op, [graph.input("x", x.shape, x.dtype)], 3).outputs
        left = apply(graph, DynamicDequantize(), *parts)
        right = apply(graph, Dequantize(quantization=weights), graph.constant(w))
        core = MatMulFusion(activation_type=RELU)
        graph.outputs = [apply(graph, core, left, right, graph.constant(bias))]
        exact = (q.astype(np.float64) - zero_point) * scale @ real(w, weights) + bias
        for result in run(graph, [x], as_one)[0]:
            np.testing.assert_allclose(result, exact.clip(0), atol=1e-5 * (1 + centre))
