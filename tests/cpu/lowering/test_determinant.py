import numpy as np
import pytest
from helpers.native_cases import LAYOUTS, Placed, check
from helpers.single_node import normal


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (300, 3, 3), (2, 3, 9, 9), (4, 33, 33)])
def test_sizes(engine, shape):
    check(engine, "ohai.Det", normal(*shape))


@pytest.mark.parametrize("layout", [layout for layout in LAYOUTS if layout != "broadcast"])
def test_layouts(engine, layout):
    check(engine, "ohai.Det", Placed(normal(3, 5, 5), layout))


def test_pivots_that_are_zero_or_huge(engine):
    wide = np.diag([2.0**120] * 10 + [2.0**-120] * 10)
    matrices = np.float32([np.roll(np.eye(20), 1, 0), np.ones((20, 20)), wide])
    (y,) = check(engine, "ohai.Det", matrices)
    assert y.tolist() == [-1, 0, 1]
