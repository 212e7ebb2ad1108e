from helpers.single_node import (
    check,
    check_refused,
    floats,
    ints,
    normal,
    table,
)

from ohai.errors import BadAttribute, ShapeError
from ohai.ops import composites as ops


def split_and_sum(axis, sizes):
    struct = bytes(144) + ints(axis).tobytes() + bytes(400)
    return ops.SplitReduceConcatFusion(attr={"0": struct, "1": ints(sizes).tobytes()})


X = floats([[[1, 2], [3, 4], [5, 6]]])
KNOWN = {
    "shape arithmetic": (
        ops.ShapeFusion(),
        [normal(3, 5), [[0.5, 0.5, 0], [0, 2, 1]], [1.0, 0, -1]],
        [ints([3, 11]), ints(2)],
    ),
    "sum of rows": (
        ops.CastGatherReduceFusion(),
        [X[0], floats([[0, 2], [1, 1]]), 0],
        floats([[[6, 8]], [[6, 8]]]),
    ),
    "sums side by side": (ops.ReduceConcatFusion(), [X, X[:, :1]], floats([[[9, 12, 1, 2]]])),
    "sums of runs": (split_and_sum(1, [2, -1]), [X], floats([[[4, 6], [5, 6]]])),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "matrix": (ops.ShapeFusion(), [X, [[1.0, 0]]], ShapeError, "must be [1,4], not [1,2]"),
    "rank": (ops.ReduceConcatFusion(), [X[0]], ShapeError, "3 dimensions, not [3,2]"),
    "no attributes": (ops.SplitReduceConcatFusion(), [X], BadAttribute, "a split's parameters"),
    "runs": (split_and_sum(1, [2, 2]), [X], ShapeError, "length of 3 into [2,2]"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
