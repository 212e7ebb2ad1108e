import itertools

import numpy as np
import pytest
from helpers.native_cases import LAYOUTS, WIDTHS, Case, Placed, check
from helpers.single_node import normal

from ohai.ops.attributes import ReduceMode

MODES = [mode for mode in ReduceMode if mode != ReduceMode.ReduceAll]


@pytest.mark.parametrize("mode", MODES)
def test_every_width_along_and_across(engine, mode):
    case = Case()
    inputs = [case.place(normal(3, width) / 9 - 1) for width in WIDTHS]
    case.check(engine, *(case("ReduceFusion", x, [a], mode=mode) for x in inputs for a in (0, 1)))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_set_of_axes(engine, layout):
    case = Case()
    x = case.place(Placed(normal(2, 1, 5, 3, 9), layout))
    subsets = (axes for count in range(6) for axes in itertools.combinations(range(5), count))
    modes = itertools.cycle(mode for mode in MODES if mode != ReduceMode.ReduceProd)
    case.check(engine, *(case("ReduceFusion", x, axes, mode=next(modes)) for axes in subsets))


def test_a_coefficient(engine):
    attributes = {"mode": ReduceMode.ReduceASum, "reduce_to_end": True, "coeff": -2.0}
    check(engine, "ReduceFusion", normal(3, 4, 5), [1], **attributes)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_sum_stays_accurate(engine, axis):
    x = np.moveaxis(normal(20_000, 37) + 10, 0, axis)
    check(engine, "ReduceFusion", x, [axis], mode=ReduceMode.ReduceSum, tolerance=2e-6)


@pytest.mark.parametrize("mode", MODES)
def test_nan_and_infinity_in_any_lane(engine, mode):
    case, diagonal = Case(), np.eye(37, dtype=bool)
    inputs = [np.where(diagonal, np.float32(x), np.float32(1)) for x in (np.nan, np.inf, -np.inf)]
    case.check(engine, *(case("ReduceFusion", x, [a], mode=mode) for x in inputs for a in (0, 1)))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64"])
def test_integers_in_every_mode(engine, dtype):
    case = Case()
    values = normal(3, 5, 300, dtype=dtype) * (np.iinfo(dtype).max // 20)  # Their sums wrap.
    x = case.place(Placed(values, "permuted" if dtype == "int64" else "dense"))
    modes = [mode for mode in ReduceMode if mode != ReduceMode.ReduceL2]
    choices = itertools.product(modes, ([0], [2], [0, 2], [0, 1, 2]))
    case.check(engine, *(case("ReduceFusion", x, axes, mode=mode) for mode, axes in choices))


def test_bools(engine):
    case = Case()
    x = case.place(normal(40, 3, dtype="bool"))
    modes = ReduceMode.ReduceAll, ReduceMode.ReduceMax, ReduceMode.ReduceMin, ReduceMode.ReduceProd
    results = [case("ReduceFusion", x, [axis], mode=mode) for mode in modes for axis in (0, 1)]
    truths = case("ReduceFusion", np.float32([[0.5, -1], [0, 2]]), [1], mode=ReduceMode.ReduceAll)
    case.check(engine, *results, case("All", x, [1]), truths)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
def test_running_sums(engine, dtype):
    case = Case()
    x = case.place(normal(4, 1, 9, 300, dtype=dtype))
    forms = itertools.product(range(4), (False, True), (False, True))
    case.check(engine, *(case("CumSum", x, a, exclusive=e, reverse=r) for a, e, r in forms))
