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

from ohai.errors import RunError, ShapeError
from ohai.ops import scatter as ops

X = normal(3, 4, 2)


@pytest.mark.parametrize(
    ("op", "reduction"),
    [
        (ops.ScatterNdUpdate(), "none"),
        (ops.TensorScatterAdd(), "add"),
        (ops.TensorScatterMax(), "max"),
    ],
    ids=str,
)
@pytest.mark.parametrize("indices", [[[2], [0], [2]], [[1, 3], [0, 0]], [[2, 1, 1]]], ids=str)
def test_slices_match_onnxruntime(op, reduction, indices):
    inputs = X, indices, normal(len(indices), *X.shape[len(indices[0]) :], seed=1)
    check(op, inputs, onnx_result("ScatterND", *inputs, reduction=reduction))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_elements_match_onnxruntime(axis):
    inputs = X, ints([[[1, -2]], [[0, -1]]]), normal(2, 1, 2)
    check(
        ops.ScatterElements(axis=axis), inputs, onnx_result("ScatterElements", *inputs, axis=axis)
    )


V = floats([1, 2, 3])
KNOWN = {
    "into zeros": (ops.ScatterNd(), [ints([[3], [0], [3]]), V, [4]], floats([2, 0, 0, 3])),
    "no updates": (ops.ScatterNdUpdate(), [V, np.zeros((0, 1), np.int32), floats([])], V),
    "from the end": (ops.ScatterNdUpdate(), [V, [[-1]], [9.0]], floats([1, 2, 9])),
    "NaN loses": (
        ops.TensorScatterMax(),
        [floats([np.nan, 1]), [[0], [1]], [5.0, np.nan]],
        floats([5, 1]),
    ),
    "segments": (ops.UnsortedSegmentSum(), [V, ints([2, 0, 2]), 4], floats([2, 0, 4, 0])),
    "dropped slices": (ops.UnsortedSegmentSum(), [V[:, None], ints([-1, 0, 1]), 1], floats([[2]])),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "index": (
        ops.TensorScatterAdd(),
        [V, ints([[3]]), [1.0]],
        RunError,
        "index 3 is outside an axis of length 3",
    ),
    "negative index": (ops.TensorScatterMax(), [V, ints([[-1]]), [1.0]], RunError, "index -1"),
    "updates": (
        ops.ScatterNdUpdate(),
        [X, [[0]], V],
        ShapeError,
        "updates must be [1,4,2], not [3]",
    ),
    "negative shape": (
        ops.ScatterNd(),
        [[[0]], V[:1], [-1]],
        ShapeError,
        "[-1] has a negative size",
    ),
    "updates per index": (ops.ScatterElements(), [V, [0], V], ShapeError, "must be [1], not [3]"),
    "ids": (ops.UnsortedSegmentSum(), [X, [0, 1], 2], ShapeError, "ids [2] must match"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
