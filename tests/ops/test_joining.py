import numpy as np
from helpers.single_node import (
    check,
    check_refused,
    ints,
    normal,
    table,
)

from ohai.errors import ShapeError
from ohai.ops.joining import Concat, Stack

A, B = ints([[1, 2]]), ints([[3, 4]])
KNOWN = {
    "rows": (Concat(), [A, B, A], ints([[1, 2], [3, 4], [1, 2]])),
    "columns": (Concat(axis=-1), [A, [[9]]], ints([[1, 2, 9]])),
    "an empty cache": (Concat(axis=1), [normal(2, 0, 3), normal(2, 1, 3)], normal(2, 1, 3)),
    "one part": (Concat(), [A], A),
    "stack last": (Stack(axis=-1), [A, B], ints([[[1, 3], [2, 4]]])),
    "stack scalars": (Stack(), [np.array(True), False], np.array([True, False])),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "other axes differ": (
        Concat(),
        [A, ints([[1]])],
        ShapeError,
        "cannot join [1,2] and [1,1] on axis 0",
    ),
    "ranks differ": (Concat(axis=1), [A, ints([1])], ShapeError, "cannot join [1,2] and [1]"),
    "types differ": (Concat(), [A, normal(1, 2)], ShapeError, "one data type"),
    "shapes differ": (Stack(), [A, A.T], ShapeError, "cannot stack [1,2] and [2,1]"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
