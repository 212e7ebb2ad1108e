import numpy as np
import pytest
from helpers.single_node import (
    check,
    check_refused,
    floats,
    ints,
    normal,
    onnx_result,
    table,
)

from ohai.errors import BadAttribute, ShapeError
from ohai.ops.attributes import ReduceMode
from ohai.ops.reduction import All, CumSum, ReduceFusion

ONNX_NAMES = {mode: mode.name for mode in ReduceMode if mode != ReduceMode.ReduceAll}
ONNX_NAMES[ReduceMode.ReduceASum] = "ReduceL1"


@pytest.mark.parametrize("mode", ONNX_NAMES, ids=ONNX_NAMES.get)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_matches_onnxruntime(mode, dtype):
    x = normal(3, 2, 5, dtype=dtype)
    if dtype == "int32" and mode == ReduceMode.ReduceProd:
        x = np.sign(x) + (x > 9) + (x == 0)
    for axes, keep in [([-1], False), ([2, 0], True), ([1], True), ([], False)]:
        expected = onnx_result(ONNX_NAMES[mode], x, axes, keepdims=keep)
        check(ReduceFusion(mode=mode, keep_dims=keep), [x, axes], expected)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumulative_sum(exclusive, reverse):
    for x, axis in [(normal(3, 4, 2), -2), (normal(5, dtype="int32"), 0), (normal(2, 0), 1)]:
        expected = onnx_result("CumSum", x, axis, exclusive=exclusive, reverse=reverse)
        check(CumSum(exclusive=exclusive, reverse=reverse), [x, axis], expected)


def reduce(name, **attributes):
    return ReduceFusion(mode=ReduceMode["Reduce" + name], **attributes)


ONES = np.ones((2, 3, 4), np.float32)
FLAGS = np.array([[True, True], [True, False]])
KNOWN = {
    "no axes input": (reduce("Sum"), [ONES], floats(24)),
    "a scalar": (reduce("SumSquare"), [floats(3)], floats(9)),
    "repeated axis": (reduce("Sum"), [ONES, [0, 2, -1]], floats([8, 8, 8])),
    "to the end": (
        reduce("Sum", reduce_to_end=True, keep_dims=True, coeff=0.5),
        [ONES, 1],
        floats([6, 6]),
    ),
    "coeff alone does nothing": (reduce("Sum", coeff=0.5), [ONES], floats(24)),
    "sum of nothing": (reduce("Sum"), [normal(2, 0), [1]], floats([0, 0])),
    "product of nothing": (reduce("Prod"), [normal(2, 0), [1]], floats([1, 1])),
    "max of nothing": (reduce("Max"), [normal(0)], floats(-np.inf)),
    "min of no integers": (reduce("Min"), [ints([])], ints(2**31 - 1)),
    "mean of large integers": (reduce("Mean"), [ints([2**31 - 1] * 2)], ints(2**31 - 1)),
    "half floats keep growing": (
        reduce("Sum"),
        [np.ones((4096, 2), "f2"), [0]],
        floats([4096, 4096]),
    ),
    "all": (reduce("All"), [FLAGS, [1]], np.array([True, False])),
    "any": (reduce("Max"), [FLAGS], np.array(True)),
    "All": (All(keep_dims=1), [FLAGS, [0]], np.array([[True, False]])),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "axis": (reduce("Sum"), [ONES, [3]], ShapeError, "axis 3 is outside a tensor of rank 3"),
    "float axis": (reduce("Sum"), [ONES, [1.0]], ShapeError, "must be an integer"),
    "two starts": (reduce("Sum", reduce_to_end=True), [ONES, [0, 1]], ShapeError, "not at [0,1]"),
    "mean of bool": (reduce("Mean"), [FLAGS], ShapeError, "ReduceMean cannot take bool[2,2]"),
    "mode": (ReduceFusion(mode=9), [ONES], BadAttribute, "mode 9"),
    "two axes to sum along": (CumSum(), [ONES, [0, 1]], ShapeError, "one integer is needed"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
