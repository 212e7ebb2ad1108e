import itertools

import numpy as np
import pytest
from helpers.engines import assert_agree, reference, run
from helpers.native_cases import LAYOUTS, SOURCES, WIDTHS, Case, Placed, check, constant
from helpers.patterns import activation, attention
from helpers.single_node import normal, table

from ohai.graph import Quantization, Value
from ohai.ops.attributes import ActivationType

ROWS = [1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 25]


def test_every_edge_of_a_tile(engine):
    for columns in WIDTHS:
        case = Case()
        w, bias = (case.place(constant(x)) for x in (normal(11, columns), normal(columns)))
        case.check(engine, *(case("MatMulFusion", normal(rows, 11), w, bias) for rows in ROWS))


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("transposed", [False, True])
def test_weights_from_every_source(engine, source, transposed):
    for depth, columns in [(1, 1), (1, 16), (3, 8), (8, 1), (9, 17), (65, 24), (130, 41)]:
        case, matrix = Case(), normal(depth, columns)
        w = case.place(Placed(matrix.T if transposed else matrix, source))
        results = [
            case("MatMulFusion", normal(rows, depth), w, normal(columns), transpose_b=transposed)
            for rows in (1, 5, 12, 13)
        ]
        case.check(engine, *results)


@table(
    ("rows", "depth", "columns"),
    {
        "several blocks of rows": (601, 33, 19),
        "tasks by columns": (7, 300, 530),
        "one row": (1, 700, 333),
        "weights beyond the cache": (200, 900, 210),
    },
)
def test_large_products_with_an_epilogue(engine, rows, depth, columns):
    for source, function in (("constant", "GELU"), ("permuted", "RELU6")):
        case, w = Case(), Placed(normal(depth, columns) / depth**0.5, source)
        y = case("MatMulFusion", normal(rows, depth), w, constant(normal(columns)))
        y = case("AddFusion", y, case("Abs", normal(rows, columns, seed=1)))
        case.check(engine, activation(case, y, function))


def test_every_pair_of_layouts(engine):
    for left, right in itertools.product(LAYOUTS, repeat=2):
        case = Case()
        a = case.place(Placed(normal(2, 3, 5, 8), left))
        results = [
            case("MatMulFusion", a, Placed(normal(3, 8, 16), right)),
            case("MatMulFusion", a, Placed(normal(5, 9), right), transpose_a=True),
            case("MatMulFusion", a, Placed(normal(2, 1, 7, 8), right), transpose_b=True),
        ]
        residual = Placed(normal(2, 3, 5, 7), right)
        case.check(engine, *results[:2], case("AddFusion", results[2], residual))


@table(
    ("left", "right"),
    {
        "a vector": ((9,), (9, 5)),
        "a vector and a batch": ((9,), (2, 9, 5)),
        "fewer matrices than threads": ((2, 70, 90), (2, 90, 50)),
        "many matrices": ((37, 14, 20), (37, 20, 17)),
        "batches that cross": ((2, 1, 3, 1, 4, 5), (4, 1, 2, 5, 6)),
        "a batch of one": ((3, 4), (1, 1, 4, 5)),
    },
)
def test_batches(engine, left, right):
    for source in SOURCES:
        check(engine, "MatMulFusion", normal(*left), Placed(normal(*right), source))


def test_rows_that_need_more_than_three_loops(engine):
    check(engine, "MatMulFusion", Placed(normal(2, 3, 2, 3, 5), "inset"), constant(normal(5, 9)))


def test_full_connection(engine):
    x, w, bias = Placed(normal(3, 2, 5), "permuted"), constant(normal(9, 10)), normal(9)
    check(engine, "FullConnection", x, w, bias, activation_type=ActivationType.SIGMOID)
    check(engine, "FullConnection", x, constant(normal(9, 30)), use_axis=True, axis=0)


def test_nan_and_infinity_stay_in_their_rows(engine):
    x = normal(8, 9)
    x[1, 8], x[6, 0] = np.nan, np.inf
    for source, kind in itertools.product(SOURCES, ("NO_ACTIVATION", "RELU")):
        w = Placed(normal(9, 13), source)
        check(engine, "MatMulFusion", x, w, activation_type=ActivationType[kind])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("form", ["float16", "per tensor", "per column"])
def test_compact_weights(engine, form, transposed):
    for depth, columns in [(259, 263), (4099, 17), (256, 256)]:
        shape = (columns, depth) if transposed else (depth, columns)
        if form == "float16":
            w = Value("w", data=normal(*shape, dtype="float16"))
        else:
            count = columns if form == "per column" else 1
            grid = abs(normal(count)), normal(count, dtype="int32"), 1 - transposed, 8
            data = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
            w = Value("w", data=data, quantization=Quantization(*grid, normal(count)))
        case, bias = Case(), constant(normal(columns))
        results = [
            case("MatMulFusion", normal(rows, depth), w, bias, transpose_b=transposed)
            for rows in (1, 3, 4, 29)
        ]
        case.check(engine, *results, wide=False)


def test_a_variable_is_read_afresh_in_each_run(engine):
    case = Case()
    w = case.place(Placed(normal(9, 17), "variable"))
    graph = case.returning(*(case("MatMulFusion", normal(rows, 9), w) for rows in (1, 20)))
    executor = engine.executor(graph)
    for seed in (1, 2):
        w.data[...] = normal(9, 17, seed=seed)
        assert_agree(run(executor, case.arrays), reference(graph, case.arrays))


@table(
    ("batch", "rows", "length", "depth", "mask"),
    {
        "one head": ((), 5, 7, 3, None),
        "one token": ((1, 4), 1, 33, 16, (1, 1, 1, 33)),
        "one key": ((2,), 3, 1, 8, (1,)),
        "a mask by rows": ((2, 3), 13, 17, 9, (13, 1)),
        "a mask for each batch": ((2, 3), 13, 17, 8, (2, 1, 13, 17)),
        "scores beyond the cache": ((3,), 301, 2501, 4, (301, 2501)),
    },
)
def test_attention(engine, batch, rows, length, depth, mask):
    for layout in ("dense", "permuted"):
        case = Case()
        query, key, value = (
            Placed(normal(*batch, count, depth, seed=seed), layout)
            for seed, count in enumerate((rows, length, length))
        )
        case.check(engine, attention(case, query, key, value, mask and normal(*mask)))


@pytest.mark.parametrize("filler", [None, 0.0])
def test_attention_to_a_row_that_is_wholly_masked(engine, filler):
    mask = np.triu(np.full((6, 6), -np.inf, np.float32))
    case, x = Case(), normal(2, 6, 8)
    (y,) = case.check(engine, attention(case, x, x, x, mask, filler=filler))
    assert np.isnan(y[:, 0]).all() == (filler is None)
