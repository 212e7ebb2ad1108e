import numpy as np
from helpers.single_node import (
    check,
    check_refused,
    floats,
    ints,
    table,
)

from ohai.errors import RunError, ShapeError
from ohai.ops import sparse as ops

PLACES = ints([[2, 1], [0, 2]])
VALUES = floats([5, 6])
ROWS = floats([[1, 2], [10, 20]])
KNOWN = {
    "to dense": (
        ops.SparseToDense(),
        [PLACES, [3, 3], VALUES, 1.0],
        floats([[1, 1, 6], [1, 1, 1], [1, 5, 1]]),
    ),
    "one value for all": (ops.SparseToDense(), [ints([0, 2]), [3], 7, 0], ints([7, 0, 7])),
    "fill empty rows": (
        ops.SparseFillEmptyRows(),
        [PLACES, VALUES, [4, 3], -1.0],
        [
            ints([[0, 2], [1, 0], [2, 1], [3, 0]]),
            floats([6, -1, 5, -1]),
            np.array([False, True, False, True]),
            ints([2, 0]),
        ],
    ),
    "reshape": (
        ops.SparseReshape(),
        [PLACES, [4, 3], [2, -1]],
        [ints([[1, 1], [0, 2]]), ints([2, 6])],
    ),
    "segments": (
        ops.SparseSegmentSum(),
        [ROWS, [1, 0, 1], [0, 2, 2]],
        floats([[10, 20], [0, 0], [11, 22]]),
    ),
    "no segments": (ops.SparseSegmentSum(), [ROWS, [], []], ROWS[:0]),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "outside": (ops.SparseToDense(), [PLACES, [2, 3], VALUES, 0.0], RunError, "index 2 is outside"),
    "rank": (
        ops.SparseToDense(),
        [PLACES, [9], VALUES, 0.0],
        ShapeError,
        "not rows of 1 coordinates",
    ),
    "row": (
        ops.SparseFillEmptyRows(),
        [PLACES, VALUES, [2, 3], 0.0],
        RunError,
        "index 2 is outside",
    ),
    "sizes": (
        ops.SparseReshape(),
        [PLACES, [4, 3], [5]],
        ShapeError,
        "cannot reshape [4,3] to [5]",
    ),
    "negative segment": (
        ops.SparseSegmentSum(),
        [ROWS, [0, 0], ints([-1, 0])],
        RunError,
        "index -1",
    ),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
