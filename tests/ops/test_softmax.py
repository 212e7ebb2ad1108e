import numpy as np
from helpers.single_node import (
    check,
    check_refused,
    floats,
    normal,
    onnx_result,
    table,
)

from ohai.errors import BadAttribute, ShapeError
from ohai.ops.softmax import LogSoftmax, Softmax

CASES = {
    "one past a vector": (1, normal(2, 17)),
    "strided axis": (0, normal(5, 3, 4)),
    "exp would overflow": (-1, floats([[1e4, 1e4 + 1]])),
    "masked": (-1, floats([[0, -1e9, 2]])),
    "no rows": (-1, normal(0, 3)),
    "empty rows": (-1, normal(3, 0)),
}


@table(("axis", "x"), CASES)
def test_matches_onnxruntime(axis, x):
    check(Softmax(axis=(axis,)), [x], onnx_result("Softmax", x, axis=axis))
    check(LogSoftmax(axis=axis), [x], onnx_result("LogSoftmax", x, axis=axis))


def test_minus_infinity_gets_no_weight():
    check(Softmax(axis=(0,)), [floats([1, -np.inf, 1])], floats([0.5, 0, 0.5]))


REFUSALS = {
    "two axes": (Softmax(axis=(0, 1)), [normal(2, 2)], BadAttribute, "axis [0,1] must name one"),
    "axis": (LogSoftmax(axis=2), [normal(2, 2)], ShapeError, "axis 2 is outside"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
