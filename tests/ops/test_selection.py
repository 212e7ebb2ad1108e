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

from ohai.errors import BadAttribute, ModelError, ShapeError
from ohai.ops import selection as ops

TIED = normal(4, 9, 3, dtype="int32") // 6


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_extremes_match_onnxruntime(axis, dtype):
    x = TIED.astype(dtype)
    check(ops.ArgMaxFusion(axis=axis), [x], onnx_result("ArgMax", x, axis=axis, keepdims=0))
    check(
        ops.ArgMinFusion(axis=axis, top_k=1, keep_dims=True),
        [x],
        onnx_result("ArgMin", x, axis=axis),
    )
    for k in (2, x.shape[axis]):
        check(ops.TopKFusion(axis=axis), [x, k], onnx_result("TopK", x, [k], axis=axis, outputs=2))
        smallest = onnx_result("TopK", x, [k], axis=axis, largest=0, outputs=2)
        check(ops.ArgMinFusion(axis=axis, top_k=k), [x], smallest[::-1])


@pytest.mark.parametrize("diagonal", [-5, -1, 0, 2, 2**31 - 1])
def test_triangles_match_onnxruntime(diagonal):
    x = normal(2, 3, 4)
    check(ops.Triu(), [x, diagonal], onnx_result("Trilu", x, diagonal))
    check(ops.Tril(), [x, diagonal], onnx_result("Trilu", x, diagonal, upper=0))


def test_where_broadcasts_all_three():
    inputs = normal(4, 1, 1, dtype="bool"), normal(3, 1), normal(5)
    check(ops.Where(), inputs, onnx_result("Where", *inputs))


@pytest.mark.parametrize(
    "x", [TIED, TIED > 0, floats([0, 0]), normal(0, 2)], ids=["int", "bool", "zeros", "empty"]
)
def test_coordinates_match_onnxruntime(x):
    expected = onnx_result("NonZero", x)
    check(ops.NonZero(), [x], expected)
    check(ops.Where(), [x], expected.T)


X = floats([3, 9, 1, 7])
MASK = np.array([True, False, False, True])
KNOWN = {
    "the value alone": (ops.ArgMaxFusion(out_max_value=True), [X], floats(9)),
    "indices, then values": (ops.ArgMaxFusion(out_max_value=True), [X], [ints(1), floats(9)]),
    "unsorted": (ops.TopKFusion(sorted=False), [X, 3], [floats([3, 9, 7]), ints([0, 1, 3])]),
    "top 0": (ops.TopKFusion(), [X, 0], [floats([]), ints([])]),
    "top of no rows": (ops.TopKFusion(axis=1), [normal(0, 3), 2], normal(0, 2)),
    "NaN comes last": (ops.TopKFusion(), [floats([np.nan, 1, 2]), 2], floats([2, 1])),
    "lowest integer": (ops.TopKFusion(), [ints([-(2**31), 0, 5]), 2], ints([5, 0])),
    "select a group": (ops.Select(), [False, X, X, floats([1]), ints(2)], [floats([1]), ints(2)]),
    "select like from like": (ops.Select(), [[True], X, -X], X),
    "select elements": (ops.Select(), [MASK, X, -X], floats([3, -9, -1, 7])),
    "masked fill": (
        ops.MaskedFill(),
        [np.stack([X, X]), MASK, [-1.0]],
        floats([[-1, 9, 1, -1]] * 2),
    ),
    "main diagonal": (ops.Tril(), [np.ones((2, 2), bool)], np.array([[1, 0], [1, 1]], bool)),
    "unique": (
        ops.Unique(),
        [ints([5, 2, 5, 9, 2, 1])],
        [ints([5, 2, 9, 1]), ints([0, 1, 0, 2, 1, 3])],
    ),
    "unique of nothing": (ops.Unique(), [floats([])], [floats([]), ints([])]),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "k too large": (ops.TopKFusion(), [X, 5], ShapeError, "cannot choose 5 along axis 0 of [4]"),
    "max of nothing": (ops.ArgMaxFusion(), [floats([])], ShapeError, "cannot choose 1"),
    "top_k unset": (ops.ArgMinFusion(), [X], BadAttribute, "top_k must be at least 1, not 0"),
    "where without y": (ops.Where(), [MASK, X], ModelError, "takes 1 or 3"),
    "unequal groups": (ops.Select(), [MASK, X, X, X], ModelError, "not two equal groups"),
    "float mask": (ops.MaskedFill(), [X, X, 0.0], ShapeError, "mask must be bool"),
    "mask too large": (
        ops.MaskedFill(),
        [floats([1]), MASK, 0.0],
        ShapeError,
        "mask [4] does not broadcast to [1]",
    ),
    "triangle of a vector": (ops.Triu(), [X], ShapeError, "at least 2 dimensions, not [4]"),
    "unique of a matrix": (ops.Unique(), [normal(2, 2)], ShapeError, "not [2,2]"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
