import itertools

import numpy as np
import pytest
from helpers.native_cases import LAYOUTS, WIDTHS, Case, Placed, check
from helpers.single_node import normal

from ohai.ops.attributes import (
    ActivationType,
    CoordinateTransformMode,
    PadMode,
    ResizeMethod,
    RoundMode,
)

POOLS = ["MaxPoolFusion", "AvgPoolFusion"]
WINDOWS = [
    {"kernel_size": (3, 3), "strides": (2, 2), "pad_mode": PadMode.SAME},
    {"kernel_size": (2, 3), "strides": (3, 2), "round_mode": RoundMode.CEIL},
    {"kernel_size": (2, 2), "strides": (1, 1), "pad": (3, 0, 1, 4)},
    {"kernel_size": (40, 1), "strides": (1, 1), "pad_mode": PadMode.SAME},
    {"kernel_size": (1, 2), "strides": (1, 1), "activation_type": ActivationType.SIGMOID},
    {"global_": True, "activation_type": ActivationType.RELU},
]


@pytest.mark.parametrize("kind", POOLS)
def test_pooling(engine, kind):
    for channels, layout in zip(WIDTHS, itertools.cycle(LAYOUTS)):
        case = Case()
        x = case.place(Placed(normal(2, 13, 16, channels), layout))
        results = [case(kind, x, **window) for window in WINDOWS]
        for result, wanted in zip(*case.compute(engine, *results, wide=False), strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("kind", POOLS)
def test_pooling_keeps_nan_and_infinity(engine, kind):
    x = normal(1, 4, 4, 9)
    x[0, 1, 1, 8], x[0, 0, 0, 2], x[0, :, :, 3] = np.nan, np.inf, -np.inf
    check(engine, kind, x, kernel_size=(2, 2), strides=(2, 2))
    check(engine, kind, x, global_=True)


@pytest.mark.parametrize("mode", CoordinateTransformMode)
@pytest.mark.parametrize("method", [ResizeMethod.NEAREST, ResizeMethod.LINEAR, ResizeMethod.CUBIC])
def test_resize(engine, method, mode):
    shapes = [(1, 1, 1), (5, 7, 3), (9, 2, 8), (20, 30, 17), (3, 1, 5), (4, 4, 9)]
    for shape, layout in zip(shapes, LAYOUTS, strict=True):
        case = Case()
        x = case.place(Placed(normal(2, *shape), layout))
        attributes = {"method": method, "coordinate_transform_mode": mode, "cubic_coeff": -0.75}
        sizes = [[1, 1], [3, 4], [41, 33]]
        case.check(engine, *(case("Resize", x, size, **attributes) for size in sizes))
