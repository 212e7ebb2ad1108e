import numpy as np
import pytest
from helpers.single_node import (
    check,
    check_refused,
    floats,
    ints,
    normal,
    table,
)

from ohai.errors import RunError, ShapeError
from ohai.ops import comparison as ops

COMPARISONS = {
    "equal": (ops.Equal(), [0, 1, 0]),
    "not equal": (ops.NotEqual(), [1, 0, 1]),
    "less": (ops.Less(), [1, 0, 0]),
    "less or equal": (ops.LessEqual(), [1, 1, 0]),
    "greater": (ops.Greater(), [0, 0, 1]),
    "greater or equal": (ops.GreaterEqual(), [0, 1, 1]),
}


@table(("op", "expected"), COMPARISONS)
@pytest.mark.parametrize("dtype", ["float32", "int32", "int64", "uint8"])
def test_comparison(op, expected, dtype):
    a, b = np.array([1, 2, 3], dtype), np.full((2, 1), 2, dtype)
    check(op, [a, b], np.array([expected] * 2, bool))


A, B = np.array([False, True]), np.array([[False], [True]])
KNOWN = {
    "NaN equals nothing": (ops.Equal(), [floats(np.nan), floats(np.nan)], np.array(False)),
    "empty": (ops.Less(), [normal(0, 2), normal(2)], np.zeros((0, 2), bool)),
    "and": (ops.LogicalAnd(), [A, B], np.array([[0, 0], [0, 1]], bool)),
    "or": (ops.LogicalOr(), [A, B], np.array([[0, 1], [1, 1]], bool)),
    "and of floats": (ops.LogicalAnd(), [floats([0, 2]), 4.0], floats([0, 1])),
    "and of integers": (ops.LogicalAnd(), [ints([6, 1]), 3], ints([2, 1])),
    "or of floats": (ops.LogicalOr(), [floats([0, 2]), 0.0], floats([0, 1])),
    "assertion holds": (ops.Assert(), [np.array(True), normal(2)], np.array(True)),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "types": (ops.Equal(), [ints([1]), floats([1])], ShapeError, "one data type"),
    "assertion fails": (ops.Assert(), [A], RunError, "assertion does not hold"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
