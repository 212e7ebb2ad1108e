"""The int8 kernels on every instruction set, against integer arithmetic in numpy."""

import itertools

import numpy as np
import pytest
from helpers import engines
from helpers.single_node import table

from ohai.cpu.kernels import instruction_sets
from ohai.graph import Graph, Quantization
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import AddFusion, MulFusion, SubFusion
from ohai.ops.attributes import ActivationType
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.expanding import BroadcastTo
from ohai.ops.integer import DynamicProduct, Quantized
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

    `as_one` is the operator that the graph must end in, or a function from the set to that.
    """
    results = {}
    for engine in engines.ENGINES:
        executor = engine.executor(graph)
        outputs = engines.run(executor, inputs)
        assert not executor.python_nodes
        for a, b in zip(outputs, results.setdefault(engine.isa, outputs), strict=True):
            np.testing.assert_array_equal(a, b, f"threads change the result on {engine}")
        isa = instruction_sets()[engine.isa]
        if as_one is not None:
            last = fuse(graph, [value.type for value in graph.inputs], isa).nodes[-1]
            assert type(last.op) is (as_one if isinstance(as_one, type) else as_one(isa)), engine
    return [np.stack(each) for each in zip(*results.values(), strict=True)]


def run_between(core, inputs, target, constants=(), bias=None, as_one=Quantized):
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


def real(q, own):
    centred = q.astype(np.float64) - own.along_axis(own.zero_point, q.ndim)
    return centred * own.along_axis(own.scale, q.ndim)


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


def check_convolution(
    shape, filters, stride=(1, 1), dilation=(1, 1), pads=(0, 0, 0, 0), as_one=Quantized, **others
):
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
    result = run_between(core, [(x, source)], target, [(w, weights)], bias, as_one)
    exact = convolve(real(x, source), real(w, weights), stride, dilation, pads, groups) + bias
    assert_nearest(result, exact, target, activation)


def in_int8_if(condition):
    return lambda isa: Quantized if condition(isa) else Quantize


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
    "narrow depthwise": (
        (1, 5, 9, 9),
        (9, 3, 3, 1),
        {"as_one": in_int8_if(lambda isa: isa.lanes <= 9)},
    ),
    "multiplier, in floats": ((1, 5, 5, 8), (16, 3, 3, 1), {"as_one": None}),
    "few channels, in floats": ((1, 5, 5, 3), (3, 3, 3, 1), {"as_one": None}),
    "winograd in floats, or bytes": (
        (1, 12, 12, 32),
        (32, 3, 3, 32),
        {"pads": ONE, "as_one": in_int8_if(lambda isa: isa.multiplies_bytes)},
    ),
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
        assert_nearest(result, real(x, source) @ real(w, weights) + bias, target)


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
        exact = convolve(real(seen, source), real(w, weights), (1, 1), (1, 1), (0,) * 4, groups)
        assert_nearest(run(graph, [given], Quantized)[0], exact, target)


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
    for result, (source, own) in zip(run(graph, [x], Quantized), layers, strict=True):
        exact = convolve(real(x, source), real(w, weights), (1, 1), (1, 1), (0,) * 4, groups)
        assert_nearest(result, exact + own, target)


def test_other_forms_of_product():
    x, w = int8s(2, 12, 5), int8s(10, 12)
    source, weights, target, _ = layer_grids(10, 12)
    a, b = real(x, source), real(w, weights)
    for core, exact in (
        (MatMulFusion(transpose_a=True, transpose_b=True), a.swapaxes(1, 2) @ b.T),
        (FullConnection(), a.reshape(10, 12) @ b.T),
    ):
        assert_nearest(run_between(core, [(x, source)], target, [(w, weights)]), exact, target)


@pytest.mark.parametrize(("value", "zero_point"), [(127, -128), (-128, 127)])
def test_the_largest_sums_are_exact(value, zero_point):
    """Every product is 255 squared. The bias takes them away, and leaves one product's change."""
    depth, own = 1 << 15, grid(1, zero_point)
    x, w = np.full((5, depth), value, np.int8), np.full((17, depth), value, np.int8)
    x[:, 0] -= np.sign(value) * np.arange(5, dtype=np.int8)
    bias = np.full(17, -depth * 255.0**2, np.float32)
    result = run_between(FullConnection(), [(x, own)], grid(256), [(w, own)], bias)
    assert_all_equal(result, np.broadcast_to(-np.arange(5, dtype=np.int8)[:, None], (5, 17)))


def test_results_beyond_int32_saturate():
    x, w, target = int8s(4, 64), int8s(8, 64), grid(1e-9)
    result = run_between(FullConnection(), [(x, grid(1))], target, [(w, grid(1))], as_one=None)
    assert_nearest(result, real(x, grid(1)) @ real(w, grid(1)).T, target)


@pytest.mark.parametrize(
    ("kind", "function"), [(AddFusion, np.add), (SubFusion, np.subtract), (MulFusion, np.multiply)]
)
def test_arithmetic(kind, function):
    left, right, target = grid(0.03, 20), grid(0.021, -128), grid(0.05, -60)
    shapes = [((n,), (n,)) for n in (1, 15, 16, 31, 32, 33, 40_001)]
    for index, pair in enumerate([*shapes, ((3, 5, 37), (37,)), ((1,), (70,)), ((4, 1), (4, 35))]):
        a, b, activation = int8s(*pair[0]), int8s(*pair[1], seed=1), (NONE, RELU, RELU6)[index % 3]
        result = run_between(kind(activation_type=activation), [(a, left), (b, right)], target)
        assert_nearest(result, function(real(a, left), real(b, right)), target, activation)


@pytest.mark.parametrize("channels", [1, 5, 8, 19, 32, 45, 64, 70])
def test_pooling(channels):
    x, own = int8s(2, 7, 8, channels), grid(0.1, 3)
    padded = np.pad(real(x, own), ((0, 0), (1, 1), (1, 1), (0, 0)), constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))[:, ::2, ::2]
    for kind, fold, target, as_one in (
        (MaxPoolFusion, np.nanmax, own, Quantized),
        (MaxPoolFusion, np.nanmax, grid(0.2), None),
        (AvgPoolFusion, np.nanmean, own, None),
    ):
        core = kind(kernel_size=(3, 3), strides=(2, 2), pad=ONE, round_mode=0)
        result = run_between(core, [(x, own)], target, as_one=as_one)
        assert_nearest(result, fold(windows, (4, 5)), target)


def test_curves_and_joins():
    x, source, target = int8s(9, 111), grid(0.02, 5), grid(1 / 128)
    result = run_between(Activation(activation_type=ActivationType.TANH), [(x, source)], target)
    assert_nearest(result, np.tanh(real(x, source)), target)
    parts = [(x, source), (int8s(9, 1), grid(0.003, -9)), (int8s(9, 4), target)]
    joined = np.concatenate([real(*part) for part in parts], 1)
    assert_nearest(run_between(Concat(axis=1), parts, target), joined, target)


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


def test_casts_between_signed_and_unsigned():
    signed, unsigned = np.arange(-128, 128, dtype=np.int8), np.arange(256, dtype=np.uint8)
    assert_all_equal(run_alone(QuantDTypeCast(dst_t=37), signed)[0], unsigned)
    assert_all_equal(run_alone(QuantDTypeCast(dst_t=32), unsigned)[0], signed)


DYNAMIC = {
    "asymmetric": (DynamicQuant(), 0, DynamicProduct),
    "symmetric": (DynamicQuant(symmetric=True), 0, DynamicProduct),
    "far from zero": (DynamicQuant(), 300, DynamicProduct),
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
