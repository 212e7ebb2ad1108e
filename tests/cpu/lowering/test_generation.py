import numpy as np
import pytest
from helpers.engines import run
from helpers.native_cases import LAYOUTS, Case, Placed, check
from helpers.single_node import normal


@pytest.mark.parametrize(
    "bounds",
    [
        np.int32([-5, 30_000, 3]),
        np.int32([2**31 - 1, 2**31 - 900, -1]),
        np.int64([2**40, 2**40 + 999, 2]),
        np.float32([0.5, 700, 0.1]),
        np.float32([3, 900]),
    ],
)
def test_ranges_that_are_too_long_to_fold(engine, bounds, monkeypatch):
    monkeypatch.setattr("ohai.shapes.inference.FOLDING_BUDGET", 0)
    monkeypatch.setattr("ohai.passes.folding.derived_allowance", lambda graph: 0)
    check(engine, "Range", *(Placed(np.asarray(b), "constant") for b in bounds), wide=False)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
def test_one_hot_in_both_forms(engine, dtype):
    case = Case()
    indices = case.place(Placed(normal(4, 9, dtype="int32").astype(dtype), "permuted"))
    on, off, both = map(case.place, (np.float32([5]), np.float32([-1]), np.int64([2, 7])))
    results = [case("OneHot", indices, 11, on, off, axis=axis) for axis in (0, 1, -1)]
    case.check(engine, *results, *(case("OneHot", indices, 11, both, axis=a) for a in (0, -1)))


@pytest.mark.parametrize("name", ["Triu", "Tril"])
def test_triangles(engine, name):
    dtypes = ["float32", "bool", "int64", "int32", "float32", "float32"]
    for layout, dtype in zip(LAYOUTS, dtypes, strict=True):
        case = Case()
        x = case.place(Placed(normal(2, 7, 19, dtype=dtype), layout))
        diagonals = np.int32([2]), np.int64([-3]), np.int64([2**40]), np.int32([-(2**31)])
        case.check(engine, case(name, x), *(case(name, x, diagonal) for diagonal in diagonals))


def test_random_values_are_new_and_well_spread(engine):
    case, count = Case(), 200_003
    outputs = case("RandomNormal", normal(count), mean=3.0, scale=2.0), case("UniformReal", [count])
    executor = engine.executor(case.returning(*outputs))
    (bell, flat), (again, _) = run(executor, case.arrays), run(executor, case.arrays)
    assert not executor.python_nodes
    # Each bound is over six standard errors.
    assert flat.min() >= 0
    assert flat.max() < 1
    np.testing.assert_allclose(np.quantile(flat, [0.1, 0.5, 0.9]), [0.1, 0.5, 0.9], atol=0.008)
    shares = [np.mean(bell < 3 + 2 * deviations) for deviations in (-2, -1, 0, 1, 2)]
    np.testing.assert_allclose(shares, [0.0228, 0.1587, 0.5, 0.8413, 0.9772], atol=0.008)
    for other in (again, *(np.roll(bell, lag) for lag in (1, 4, 8, 16))):
        assert abs(np.corrcoef(bell, other)[0, 1]) < 0.015
