"""Products with weights in blocks."""

import numpy as np
import pytest
from helpers.native_cases import Case, Placed, constant
from helpers.single_node import normal, table

from ohai.format import blocks
from ohai.graph import Quantization, Value
from ohai.ops.attributes import ActivationType
from ohai.passes.rewrites import compact

RANDOM = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def small_matrices_stay_compact(monkeypatch):
    monkeypatch.setattr(compact, "LEAST_ELEMENTS", 1)


def matrix(g, columns, count=3, size=32, bits=4, dtype="float32", has_zeros=False):
    levels = RANDOM.integers(0, 1 << bits, (columns, count, size), np.uint8)
    zeros = RANDOM.integers(0, 1 << bits, (columns, count)) if has_zeros else np.array(7)
    stored = blocks.stored("w", levels, normal(columns, count).astype(dtype), zeros, bits)
    return blocks.decoded(g.graph, stored, "w")


def product(g, x, w, *bias):
    return g("MatMulFusion", x, w, *bias, transpose_b=True)


@pytest.mark.parametrize("rows", [2, 13])
@table(
    ("size", "bits", "dtype", "has_zeros"),
    {
        "the usual": (32, 4, "float16", False),
        "half a group": (16, 4, "float32", True),
        "three half groups": (48, 4, "float16", True),
        "several groups": (128, 4, "float32", False),
        "bytes": (32, 8, "float16", True),
        "half a group of bytes": (8, 8, "float32", False),
    },
)
def test_formats(engine, rows, size, bits, dtype, has_zeros):
    g = Case()
    x = g.place(normal(rows, 3 * size))
    widths = 3, 17, 135
    g.check(engine, *(product(g, x, matrix(g, n, 3, size, bits, dtype, has_zeros)) for n in widths))


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("layout", ["dense", "permuted", "inset"])
def test_epilogue_into_a_part_of_a_concat(engine, layout, rows):
    g = Case()
    y = product(g, Placed(normal(2, rows, 96), layout), matrix(g, 150), constant(normal(150)))
    y = g("AddFusion", y, Placed(normal(2, rows, 150), layout))
    y = g("Activation", y, activation_type=ActivationType.SWISH)
    g.check(engine, g("Concat", y, normal(2, 1, 150), axis=1))


@pytest.mark.parametrize("bits", [4, 8])
def test_integer_products_are_as_exact_as_floats(engine, bits):
    """Rows of any magnitude, and the greatest sums that a group can have."""
    for magnitude in (1e-30, 1, 1e30):
        g = Case()
        x = np.stack([normal(96), np.ones(96), -np.ones(96)]).astype("float32")
        x[0, :32] = 0
        levels = np.full((5, 3, 32), (1 << bits) - 1, np.uint8)
        levels[1:] = RANDOM.integers(0, 1 << bits, (4, 3, 32))
        stored = blocks.stored("w", levels, np.ones(1), np.array(1 << bits - 1), bits)
        y = product(g, x * np.float32(magnitude), blocks.decoded(g.graph, stored, "w"))
        (got,), (expected,) = g.compute(engine, y)
        assert (abs(got - expected).max(1) < 2e-6 * abs(expected).max(1)).all()


def test_an_input_that_is_no_number_spoils_only_its_own_row(engine):
    g, x = Case(), normal(3, 96)
    x[0, 5], x[1, 70] = np.nan, np.inf
    (got,), _ = g.compute(engine, product(g, x, matrix(g, 20)))
    assert np.isfinite(got).mean(1).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("rows", "transposed", "depth"), [(1, False, 48), (10, True, 64), (1, True, 50)]
)
def test_a_scale_for_each_channel(engine, rows, transposed, depth):
    g, q = Case(), RANDOM.integers(-8, 8, (37, depth), np.int8)
    zeros = RANDOM.integers(-8, 8, 37, np.int32)
    grid = Quantization(abs(normal(37)) + 1, zeros, int(not transposed), 4, normal(37))
    w = Value("w", data=q if transposed else q.T.copy(), quantization=grid)
    g.check(engine, g("MatMulFusion", normal(rows, depth), w, transpose_b=transposed))
