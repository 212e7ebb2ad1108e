import itertools

import numpy as np
import pytest
from helpers.engines import assert_agree, reference, run
from helpers.native_cases import LAYOUTS, WIDTHS, Case, Placed, check
from helpers.single_node import normal, table

from ohai.ops.attributes import PaddingMode

DTYPES = ["int8", "int16", "float32", "int64"]


def test_transposes_at_every_edge(engine):
    for rows in [*WIDTHS, 700]:
        case = Case()
        shapes = [(2, rows, columns) for columns in (1, 3, 8, 9, 33, 70)]
        case.check(engine, *(case("Transpose", normal(*shape), [0, 2, 1]) for shape in shapes))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_permutation(engine, dtype):
    for layout in LAYOUTS:
        case = Case()
        x = case.place(Placed(normal(2, 9, 3, 5, dtype=dtype), layout))
        orders = itertools.permutations(range(4))
        case.check(engine, *(case("Transpose", x, order) for order in orders), wide=False)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_kind_of_move(engine, layout, dtype):
    case, array = Case(), normal(2, 4, 6, 8, dtype=dtype)
    x, other = case.place(Placed(array, layout)), case.place(array[::-1])
    widths = [[0, 1], [3, 0], [2, 1], [1, 7]]
    results = [
        *(case(kind, x, other, x, axis=a) for kind in ("Concat", "Stack") for a in (0, 2, -1)),
        *(case("PadFusion", x, widths, padding_mode=PaddingMode(mode)) for mode in range(3)),
        *case("Split", x, axis=2, size_splits=(1, 0, 5), outputs=3),
        *case("Unstack", x, axis=1, outputs=4),
        case("PadFusion", x, widths, np.array(7, dtype)),
        case("Reshape", x, [4, 2, -1, 2]),
        case("DepthToSpace", x, block_size=2),
        case("SpaceToDepth", x, block_size=2),
        case("TileFusion", x, [1, 2, 1, 3]),
        case("TileFusion", x, [2, 1, 1, 2]),
        case("BroadcastTo", x, [3, 2, 4, 6, 8]),
        case("StridedSlice", x, [1, 3, 0, -2], [2, 0, 6, 1], [1, -1, 4, -3]),
        case("Fill", np.array(3, dtype), [5, 9]),
    ]
    case.check(engine, *results, tolerance=0, wide=False)


def test_bit_patterns_survive(engine):
    x = np.uint32([0x7F800001, 0xFFC12345, 0x80000000, 1] * 9).view(np.float32).reshape(4, 9)
    assert check(engine, "Transpose", x, [1, 0], wide=False)[0].tobytes() == x.T.tobytes()


@table("rank", {"one more axis than a step has": 7, "the most axes": 16})
def test_any_rank(engine, rank):
    """No two axes of these views can merge."""
    case, axes = Case(), list(range(rank))
    x = case.place(normal(*[2] * rank))
    swapped = [*axes[-2::-1], rank - 1]
    small = Placed(normal(*[2] * 6), "permuted")
    crossed = case("AddFusion", small, normal(*[2] * (rank - 6), *[1] * 6))
    half = case.place(normal(*[2] * (rank - 1)))
    joined = case("Stack", case("Abs", half), case("Neg", half), axis=2)
    graph = case.returning(
        case("Transpose", x, axes[::-1]),
        case("CumSum", case("Transpose", joined, swapped), 0),
        case("CumSum", joined, 0),
        case("CumSum", crossed, 0),
        crossed,
    )
    assert_agree(run(engine.executor(graph), case.arrays), reference(graph, case.arrays))
