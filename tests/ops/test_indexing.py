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
from ohai.ops import indexing as ops

X = normal(3, 4, 5)
TABLE = floats([[1, 3], [2, 2], [0, 0]])


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    "indices", [ints([[2, -3], [0, 2]]), np.array(1, np.int64), ints([])], ids=str
)
def test_gather_matches_onnxruntime(axis, indices):
    check(ops.Gather(), [X, indices, axis], onnx_result("Gather", X, indices, axis=axis))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_elements_matches_onnxruntime(axis):
    indices = normal(2, 4, 3, dtype="int32") % 6 - 3
    check(ops.GatherD(), [X, axis, indices], onnx_result("GatherElements", X, indices, axis=axis))


@pytest.mark.parametrize("indices", [[[2], [0]], [[[1, -1]], [[0, 2]]], [2, 3, 4]], ids=str)
def test_gather_slices_matches_onnxruntime(indices):
    check(ops.GatherNd(), [X, indices], onnx_result("GatherND", X, indices))


@pytest.mark.parametrize(("batch", "time", "lengths"), [(0, 1, [4, 1, 2]), (1, 0, [3, 1, 2, 3])])
def test_reverse_sequence_matches_onnxruntime(batch, time, lengths):
    expected = onnx_result("ReverseSequence", X, lengths, batch_axis=batch, time_axis=time)
    check(ops.ReverseSequence(batch_dim=batch, seq_dim=time), [X, lengths], expected)


KNOWN = {
    "two tables": (
        ops.EmbeddingLookupFusion(),
        [TABLE, -TABLE, ints([4, 0])],
        floats([[-2, -2], [1, 3]]),
    ),
    "rescaled rows": (
        ops.EmbeddingLookupFusion(max_norm=2),
        [TABLE, ints([0, 2])],
        floats([[0.5, 1.5], [0, 0]]),
    ),
    "invert": (ops.InvertPermutation(), [ints([2, 0, 1])], ints([1, 2, 0])),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "float indices": (ops.Gather(), [X, floats([0]), 0], ShapeError, "must be integers"),
    "row": (ops.Gather(), [TABLE, ints([0, -4]), 0], RunError, "index -4 is outside"),
    "one index": (ops.Gather(), [TABLE, ints(2), 1], RunError, "index 2 is outside"),
    "gather from nothing": (ops.Gather(), [floats([]), ints([0]), 0], RunError, "index 0 is"),
    "coordinate": (
        ops.GatherNd(),
        [X, ints([[0, 4]])],
        RunError,
        "index 4 is outside an axis of length 4",
    ),
    "too many coordinates": (
        ops.GatherNd(),
        [X, [0] * 4],
        ShapeError,
        "not coordinates in [3,4,5]",
    ),
    "element": (ops.GatherD(), [TABLE, 1, ints([[-3]])], RunError, "index -3 is outside"),
    "indices too wide": (
        ops.GatherD(),
        [TABLE, 0, [[0, 0, 0]]],
        ShapeError,
        "[1,3] do not fit [3,2]",
    ),
    "id": (ops.EmbeddingLookupFusion(), [TABLE, ints([-1])], RunError, "index -1 is outside"),
    "length": (ops.ReverseSequence(seq_dim=1), [X, ints([1, 5, 1])], RunError, "length 5"),
    "too few lengths": (
        ops.ReverseSequence(seq_dim=1),
        [X, [1]],
        ShapeError,
        "must be [3], not [1]",
    ),
    "not a permutation": (ops.InvertPermutation(), [ints([0, 0])], RunError, "it lacks 1"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
