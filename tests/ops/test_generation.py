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

from ohai.errors import LimitError, ModelError, ShapeError
from ohai.ops import generation as ops


@pytest.mark.parametrize(
    "bounds",
    [(0, 5, 1), (3, -4, -2), (2, 2, 1), (5, 0, 1), (0.5, 2.0, 0.25), (1.0, 0.0, -0.3)],
    ids=str,
)
def test_range_matches_onnxruntime(bounds):
    check(ops.Range(), bounds, onnx_result("Range", *bounds))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_one_hot_matches_onnxruntime(axis):
    inputs = np.array([[0, -1, 2], [7, 1, -9]]), 4, [-1.0, 5.0]
    check(ops.OneHot(axis=axis), inputs, onnx_result("OneHot", *inputs, axis=axis))


X = normal(2, 0, 3)
KNOWN = {
    "shape": (ops.Shape(), [X], ints([2, 0, 3])),
    "shape of a scalar": (ops.Shape(), [floats(1)], ints([])),
    "size": (ops.Size(), [normal(2, 3)], ints(6)),
    "rank of floats": (ops.Rank(), [X], floats([3])),
    "rank of bool": (ops.Rank(), [X > 0], ints([3])),
    "zeros": (ops.ZerosLike(), [floats([np.nan, 1])], floats([0, 0])),
    "ones": (ops.OnesLike(), [ints([[7]])], ints([[1]])),
    "fill": (ops.Fill(), [floats(2), [1, 2]], floats([[2, 2]])),
    "fill a scalar": (ops.Fill(), [np.array([True]), []], np.array(True)),
    "shape first": (ops.FillV2(), [[2], ints(3)], ints([3, 3])),
    "value first": (ops.FillV2(), [floats(3), [2]], floats([3, 3])),
    "constant": (ops.ConstantOfShape(data_type=43, value=(1.5,)), [[2]], floats([1.5, 1.5])),
    "largest constant": (
        ops.ConstantOfShape(data_type=34, value=(2.0**31,)),
        [[]],
        ints(2**31 - 1),
    ),
    "default constant": (ops.ConstantOfShape(data_type=30), [[1]], np.array([False])),
    "negative is off": (ops.OneHot(axis=-1), [ints([1, -1]), 2, 5, 3], ints([[3, 5], [3, 3]])),
    "range by attributes": (ops.Range(start=1, limit=6, delta=2), [X], ints([1, 3, 5])),
    "range across all of int32": (
        ops.Range(),
        [-(2**31), 2**31 - 1, 2**31 - 1],
        ints([-(2**31), -1, 2**31 - 2]),
    ),
    "range in its own precision": (ops.Range(), [0.0, 0.3, 0.1], floats([0, 0.1, 0.2])),
    "ragged": (
        ops.RaggedRange(),
        [[2, 5, 8], [3, 5, 12], 2],
        [ints([0, 1, 1, 3]), ints([2, 8, 10])],
    ),
    "linspace": (ops.LinSpace(), [floats(1), 2.0, 3], floats([1, 1.5, 2])),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "negative size": (ops.Fill(), [1.0, [2, -1]], ShapeError, "[2,-1] has a negative size"),
    "two values": (ops.Fill(), [normal(2), [2]], ShapeError, "one number, not float32[2]"),
    "terabytes": (ops.Fill(), [1.0, ints([2**20, 2**20])], LimitError, "OHAI_MAX_TENSOR_BYTES"),
    "no type": (ops.ConstantOfShape(), [[1]], ModelError, "0 is not the id"),
    "no delta": (ops.Range(), [0, 1, 0], ShapeError, "delta must not be 0"),
    "endless": (ops.Range(), [0.0, np.inf, 1.0], ShapeError, "must be finite"),
    "too long": (ops.Range(), [0.0, 1e30, 1.0], LimitError, "OHAI_MAX_TENSOR_BYTES"),
    "mixed types": (ops.Range(), [0, 1.0, 1], ShapeError, "one data type"),
    "negative depth": (ops.OneHot(), [ints([0]), -2, [0, 1]], ShapeError, "[-2,1]"),
    "only on": (ops.OneHot(), [ints([0]), 2, 1], ShapeError, "[off, on] must hold 2 values"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
