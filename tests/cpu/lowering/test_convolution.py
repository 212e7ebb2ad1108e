import itertools
import random

import numpy as np
import pytest
from helpers.native_cases import LAYOUTS, SOURCES, WIDTHS, Case, Placed, check, constant
from helpers.patterns import activation
from helpers.single_node import normal

from ohai.ops.attributes import ActivationType, PadMode

SAME = {"pad_mode": PadMode.SAME}


@pytest.fixture(params=[0, 2, 4], ids=["direct", "winograd 2", "winograd 4"])
def algorithm(request, monkeypatch):
    """Takes one route through a convolution of stride 1, whichever would be the quickest."""
    monkeypatch.setattr("ohai.cpu.lowering.winograd.choose_tile", lambda *_: request.param)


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
