import itertools
import random

import numpy as np
import pytest
from helpers.engines import reference
from helpers.native_cases import LAYOUTS, SOURCES, WIDTHS, Case, Placed, check, constant
from helpers.patterns import activation
from helpers.single_node import normal

from ohai.ops.attributes import ActivationType, PadMode

SAME = {"pad_mode": PadMode.SAME}


@pytest.fixture(params=[(1, 1), (2, 2), (4, 4)], ids=["direct", "winograd 2", "winograd 4"])
def algorithm(request, monkeypatch):
    take_tile(monkeypatch, request.param)


def take_tile(monkeypatch, tile):
    """Takes one route through a convolution, whichever would be the quickest."""
    monkeypatch.setattr("ohai.cpu.lowering.shared.winograd.choose_tile", lambda *_: tile)


@pytest.mark.usefixtures("algorithm")
def test_3x3_with_any_channels_and_plane(engine):
    planes = itertools.cycle([(1, 1), (2, 3), (4, 4), (5, 9), (8, 7), (3, 13)])
    for inputs, outputs in zip([*WIDTHS, 9], [*WIDTHS[::-1], 150], strict=True):
        x, w = normal(2, *next(planes), inputs), constant(normal(outputs, 3, 3, inputs))
        check(engine, "Conv2DFusion", x, w, normal(outputs), **SAME)


@pytest.mark.usefixtures("algorithm")
def test_3x3_between_views_with_an_epilogue(engine):
    sources, pads = itertools.cycle(SOURCES), itertools.cycle([(0, 0, 0, 0), (1, 0, 4, 2)])
    for layout, function in zip(LAYOUTS, itertools.cycle(["RELU", "SWISH", "TANH"])):
        case, pad_list = Case(), next(pads)
        x, w = Placed(normal(1, 23, 30, 9), layout), Placed(normal(21, 3, 3, 9) / 9, next(sources))
        y = case("Conv2DFusion", x, w, pad_list=pad_list)
        shape = (1, 21 + sum(pad_list[:2]), 28 + sum(pad_list[2:]), 21)
        y = activation(case, case("AddFusion", y, Placed(normal(*shape), layout)), function)
        case.check(engine, case("Concat", normal(*shape), y, axis=3))


@pytest.mark.usefixtures("algorithm")
@pytest.mark.parametrize("kernel", [(4, 3), (5, 5), (3, 7), (6, 4), (9, 9)])
def test_larger_filters_in_pieces(engine, kernel):
    for inputs, outputs, source in zip([1, 8, 11], [17, 3, 24], itertools.cycle(SOURCES)):
        w = Placed(normal(outputs, *kernel, inputs) / 9, source)
        check(engine, "Conv2DFusion", normal(2, 7, 13, inputs), w, normal(outputs), **SAME)
        w = Placed(normal(inputs, *kernel, outputs) / 9, source)
        check(engine, "Conv2dTransposeFusion", normal(1, 5, 6, inputs), w)


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("kernel", [1, 2, 3, 5, 7, 9])
def test_depthwise(engine, kernel, stride):
    case, results = Case(), []
    for width, channels in [(1, 2), (6, 8), (7, 3), (8, 17), (15, 4), (45, 21)]:
        x, w = normal(2, 5, width, channels), constant(normal(channels, kernel, kernel, 1))
        steps = {"group": channels, "stride": (stride, stride)}
        results.append(case("Conv2DFusion", x, w, normal(channels), **steps, **SAME))
    case.check(engine, *results)


@pytest.mark.parametrize("kind", ["Conv2DFusion", "Conv2dTransposeFusion"])
def test_random_geometries(engine, kind):
    for seed in range(40):
        pick = random.Random(seed).choice
        groups, inputs, outputs = pick([1, 1, 2, 13]), pick([1, 1, 3, 8]), pick([1, 2, 9])
        kernel, stride, dilation = ((pick(n), pick(n)) for n in ([1, 2, 3, 4], [1, 2, 3], [1, 2]))
        attributes = {
            "group": groups,
            "stride": stride,
            "dilation": dilation,
            "pad_mode": pick([PadMode.PAD, PadMode.PAD, PadMode.SAME, PadMode.VALID]),
            "pad_list": tuple(pick([0, 0, 1, 3]) for _ in range(4)),
            "activation_type": ActivationType[pick(["NO_ACTIVATION", "RELU6", "HSWISH"])],
        }
        shape = (groups * outputs, *kernel, inputs)
        if kind == "Conv2dTransposeFusion":
            shape = (groups * inputs, *kernel, outputs)
            attributes["output_paddings"] = (pick([0, 1]), pick([0, 2]))
        x = normal(pick([1, 2]), pick([7, 8]), pick([7, 19]), groups * inputs)
        w, bias = Placed(normal(*shape), pick(SOURCES)), [normal(groups * outputs)][: pick([0, 1])]
        check(engine, kind, Placed(x, pick(LAYOUTS)), w, *bias, **attributes)


@pytest.mark.parametrize("kind", ["Conv2DFusion", "Conv2dTransposeFusion"])
@pytest.mark.parametrize("groups", [1, 2, 16])
def test_a_residual_may_be_overwritten(engine, kind, groups):
    case, w = Case(), constant(normal(16, 1, 2, 16 // groups))
    y = case(kind, normal(1, 20, 20, 16), w, group=groups, stride=(2, 2), **SAME)
    side = 10 if kind == "Conv2DFusion" else 40
    y = case("AddFusion", y, case("Abs", normal(1, side, side, 16)))
    case.check(engine, case("Neg", activation(case, y, "SIGMOID")))


@pytest.mark.parametrize("groups", [1, 5])
def test_nan_and_infinity_reach_only_their_windows(engine, groups):
    x = normal(1, 9, 9, 5)
    x[0, 0, 8, 4], x[0, 6, 2, 0] = np.nan, np.inf
    w = constant(normal(5, 2, 3, 5 // groups))
    check(engine, "Conv2DFusion", x, w, group=groups, activation_type=ActivationType.RELU, **SAME)


TILES = [(2, 2), (4, 4), (1, 4), (4, 1)]


def geometry(seed, tile):
    """A kernel that suits the tile, with its stride, dilation and padding."""
    pick = random.Random(seed).choice
    stride, dilation = ((pick([1, 1, 2, 3]), pick([1, 1, 2])) for _ in range(2))
    pairs = zip(stride, tile, strict=True)
    kernel = [pick([1, 2]) if size == 1 else step + pick([1, 2, 3, 4, 7]) for step, size in pairs]
    pads = tuple(pick([0, 1, taps - 1]) % taps for taps in kernel for _ in range(2))
    return kernel, {"stride": stride, "dilation": dilation, "pad_list": pads}


@pytest.mark.parametrize("tile", TILES, ids=str)
def test_winograd_by_phases(engine, tile, monkeypatch):
    take_tile(monkeypatch, tile)
    for seed, source in zip(range(8), itertools.cycle(SOURCES)):
        case, (kernel, attributes) = Case(), geometry(seed, tile)
        x, w = normal(2, 33, 19, 5 + 2 * seed), normal(19, *kernel, 5 + 2 * seed)
        w = Placed(w / w[0].size ** 0.5, source)
        y = case("Conv2DFusion", x, w, normal(19), **attributes)
        y = case("AddFusion", case("Conv2DFusion", -2 * x, w, **attributes), y)
        case.check(engine, activation(case, y, "TANH" if seed % 2 else "RELU"))


@pytest.mark.parametrize("tile", TILES, ids=str)
def test_an_extreme_pixel_spoils_nothing_outside_its_windows(engine, tile, monkeypatch):
    take_tile(monkeypatch, tile)
    random_places = np.random.default_rng(0)
    for seed, source in zip(range(4), SOURCES, strict=True):
        case, (kernel, attributes) = Case(), geometry(seed, tile) if seed else ([3, 3], SAME)
        x = normal(16, 33, 19, 9)
        for image, value in zip(x, itertools.cycle([np.nan, -np.inf, 1e7, 1e30])):
            image[tuple(random_places.integers(image.shape))] = value
        x[2, 20], x[6, :, 7] = 1e7, -1e7
        w = Placed(normal(150 if not seed else 7, *kernel, 9) / 9, source)
        y = case("Conv2DFusion", x, w, normal(len(w.array)), **attributes)
        (result,), (expected,) = case.compute(engine, y)
        (bounds,) = reference(case.graph, [np.abs(np.nan_to_num(x)), *case.arrays[1:]], wide=True)
        is_calm = np.broadcast_to(np.abs(bounds).max(-1, keepdims=True) < 1e3, result.shape)
        np.testing.assert_allclose(result[is_calm], expected[is_calm], atol=5e-5)
        finite = np.isfinite(expected)
        np.testing.assert_array_equal(result[~finite], expected[~finite])
        assert np.isfinite(result[finite]).all()


@pytest.mark.parametrize("tile", TILES[:2], ids=str)
@pytest.mark.parametrize(("side", "stride"), [(2, 1), (3, 2), (4, 2), (4, 3)])
def test_short_pieces_keep_each_dark_window_dark(engine, tile, side, stride, monkeypatch):
    take_tile(monkeypatch, tile)
    x, w = normal(12, 25, 25, 9), constant(normal(11, side, side, 9))
    holes = [(image, 3 + image // 4, 2 + image % 4) for image in range(len(x))]
    for image, row, column in holes:
        x[image, row * stride : row * stride + side, column * stride : column * stride + side] = 0
    (result,) = check(engine, "Conv2DFusion", x, w, stride=(stride, stride))
    assert not any(result[hole].any() for hole in holes)


@pytest.mark.parametrize("tile", TILES, ids=str)
def test_windows_in_a_hole_give_exactly_the_residual(engine, tile, monkeypatch):
    take_tile(monkeypatch, tile)
    case, x, residual = Case(), normal(1, 30, 30, 20), normal(1, 30, 30, 20, seed=1)
    x[:, 5:14, 6:9] = x[:, 19:, 17:] = 0
    y = case("Conv2DFusion", x, constant(normal(20, 3, 3, 20)), **SAME)
    (result,) = case.check(engine, case("Neg", case("AddFusion", y, case("Neg", residual))))
    for hole in (np.s_[:, 6:13, 7], np.s_[:, 20:, 18:]):
        np.testing.assert_array_equal(result[hole], residual[hole])


@pytest.mark.parametrize("source", ["constant", "dense"])
@pytest.mark.parametrize("kernel", [(3, 3), (1, 3)])
def test_whole_weights_give_exact_sums(engine, kernel, source):
    mask = normal(1, 28, 28, 64, dtype="bool").astype("float32")
    levels = normal(64, *kernel, 64, dtype="int32").astype("float32")
    for w in (np.ones_like(levels), levels, levels / 16):
        check(engine, "Conv2DFusion", mask, Placed(w, source), tolerance=0, **SAME)


def test_one_channel_that_counts_among_learnt_ones(engine):
    w = normal(64, 3, 3, 64)
    w[40] = 1
    case, mask = Case(), normal(1, 28, 28, 64, dtype="bool").astype("float32")
    (result,), (expected,) = case.compute(engine, case("Conv2DFusion", mask, constant(w), **SAME))
    np.testing.assert_array_equal(result[..., 40], expected[..., 40])


def test_a_blur_of_each_channel_is_never_negative(engine):
    x, w = np.abs(normal(1, 28, 28, 64)), np.zeros((64, 3, 3, 64), "float32")
    x[:, 9:20, 9:20, 0], w[range(64), :, :, range(64)] = 0, 1 / 9
    (result,) = check(engine, "Conv2DFusion", x, constant(w), **SAME)
    assert not result[:, 10:19, 10:19, 0].any()


@pytest.mark.parametrize("height", [1, 3])
def test_a_lone_output_channel(engine, height):
    x, w = normal(1, height, 70, 33), constant(normal(1, 1, 2, 33) / 8)
    check(engine, "Conv2DFusion", x, w, **SAME)
    check(
        engine, "Conv2DFusion", x, w, normal(1), activation_type=ActivationType.RELU, stride=(1, 2)
    )


@pytest.mark.parametrize(
    ("outputs", "groups", "tile"), [(1, 1, 1), (37, 1, 1), (37, 1, 2), (18, 2, 1), (6, 6, 1)]
)
def test_a_prelu_after_a_residual(engine, outputs, groups, tile, monkeypatch):
    take_tile(monkeypatch, (tile, tile))
    case, w = Case(), constant(normal(outputs, 3, 3, 6 // groups))
    y = case("Conv2DFusion", normal(1, 5, 7, 6), w, group=groups, **SAME)
    y = case("AddFusion", y, normal(1, 5, 7, outputs))
    case.check(engine, case("PReLUFusion", y, constant(normal(outputs))))


@pytest.mark.parametrize(("block", "outputs"), [((2, 2), 1), ((1, 3), 2), ((4, 2), 3)])
def test_a_narrow_transposed_convolution_whose_windows_tile(engine, block, outputs):
    for layout in LAYOUTS:
        case, x = Case(), Placed(normal(2, 5, 3, 7), layout)
        w, bias = constant(normal(7, *block, outputs)), constant(normal(outputs))
        y = activation(case, case("Conv2dTransposeFusion", x, w, bias, stride=block), "SIGMOID")
        case.check(engine, case("Concat", y, normal(2, 5 * block[0], 3 * block[1], 2), axis=3))


@pytest.mark.parametrize("kind", ["Conv2DFusion", "Conv2dTransposeFusion"])
def test_depthwise_down_an_image_one_pixel_wide(engine, kind):
    for kernel, stride, dilation in (3, 2, 1), (10, 1, 2):
        steps = {"stride": (stride, 1), "dilation": (dilation, 1), "group": 19}
        w = constant(normal(19, kernel, 1, 1))
        check(engine, kind, normal(2, 23, 1, 19), w, normal(19), **steps, **SAME)


@pytest.mark.parametrize(
    ("taps", "stride", "pads"), [(64, 16, 0), (16, 8, 4), (7, 4, 3), (3, 5, 1)]
)
def test_neighbouring_phases_of_a_transposed_convolution(engine, taps, stride, pads):
    for outputs, source in zip([1, 3, 8, 20], SOURCES, strict=True):
        case, w = Case(), Placed(normal(10, 2, taps, outputs) / 4, source)
        steps = {"stride": (2, stride), "pad_list": (0, 0, pads, 1)}
        y = case("Conv2dTransposeFusion", normal(2, 3, 29, 10), w, normal(outputs), **steps)
        residual = normal(2, 6, 28 * stride + taps - pads - 1, outputs)
        case.check(engine, activation(case, case("AddFusion", y, residual), "TANH"))


@pytest.mark.parametrize(("taps", "dilation"), [(3, 2), (3, 9), (4, 1), (31, 1)])
def test_wide_and_dilated_depthwise(engine, taps, dilation):
    for width, channels in [(5, 8), (23, 3), (70, 21)]:
        x, w = normal(1, 4, width, channels), constant(normal(channels, 2, taps, 1))
        check(engine, "Conv2DFusion", x, w, group=channels, dilation=(2, dilation), **SAME)
