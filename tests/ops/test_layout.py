import itertools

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

from ohai.errors import BadAttribute, ShapeError, UnsupportedError
from ohai.graph import Format
from ohai.ops import layout as ops

X = normal(2, 4, 6, 8)


def nchw(x):
    return np.moveaxis(x, 3, 1).copy()


def nhwc(x):
    return np.moveaxis(x, 1, 3).copy()


@pytest.mark.parametrize("permutation", list(itertools.permutations(range(4))), ids=str)
def test_transpose_matches_onnxruntime(permutation):
    check(ops.Transpose(), [X, permutation], onnx_result("Transpose", X, perm=permutation))


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_matches_onnxruntime(mode):
    expected = nhwc(onnx_result("DepthToSpace", nchw(X), blocksize=2, mode=mode))
    check(ops.DepthToSpace(block_size=2, mode=mode), [X], expected)


def test_space_to_depth_matches_onnxruntime():
    expected = nhwc(onnx_result("SpaceToDepth", nchw(X), blocksize=2))
    check(ops.SpaceToDepth(block_size=2), [X], expected)


def test_batch_moves():
    block, margins = (3, 2), ((2, 0), (1, 1))
    padded = np.pad(X, [(0, 0), *margins, (0, 0)])
    batched = np.concatenate([padded[:, i::3, j::2] for i in range(3) for j in range(2)])
    check(ops.SpaceToBatch(block_size=block, paddings=margins), [X], batched)
    check(ops.SpaceToBatchND(block_shape=block, paddings=margins), [X], batched)
    check(ops.SpaceToBatchND(), [X, block, margins], batched)
    check(ops.BatchToSpace(block_size=block, crops=margins), [batched], X)
    check(ops.BatchToSpaceND(block_shape=block, crops=margins), [batched], X)
    check(ops.BatchToSpace(), [batched, block, margins], X)


SIGNAL = ints([[[1], [2], [3], [4]]])
KNOWN = {
    "reverse the axes": (ops.Transpose(), [X, []], X.T),
    "negative axes": (ops.Transpose(), [X[0, 0], [-1, 0]], X[0, 0].T),
    "layout change of a signal": (ops.Transpose(), [X[0], [0, 3, 1, 2]], X[0].swapaxes(1, 2)),
    "transpose nothing": (ops.Transpose(), [normal(0, 2), [1, 0]], normal(2, 0)),
    "transpose a scalar": (ops.Transpose(), [floats(3)], floats(3)),
    "to NCHW": (ops.FormatTranspose(dst_format=Format.NCHW), [X], nchw(X)),
    "to NHWC": (ops.FormatTranspose(src_format=Format.NCHW), [X], nhwc(X)),
    "to the same format": (ops.FormatTranspose(), [X], X),
    "a signal to batch": (ops.SpaceToBatchND(), [SIGNAL, [2]], ints([[[1], [3]], [[2], [4]]])),
    "no images": (ops.DepthToSpace(block_size=2), [X[:0]], normal(0, 8, 12, 2)),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "short permutation": (ops.Transpose(), [X, [1, 0]], ShapeError, "[1,0] is not a permutation"),
    "repeated axis": (ops.Transpose(), [X, [0, 1, 1, 2]], ShapeError, "twice"),
    "packed format": (
        ops.FormatTranspose(dst_format=Format.NC4HW4),
        [X],
        UnsupportedError,
        "NHWC to NC4HW4",
    ),
    "no block": (ops.DepthToSpace(), [X], BadAttribute, "block_size must be at least 1"),
    "mode": (ops.DepthToSpace(block_size=2, mode="RCD"), [X], BadAttribute, "mode 'RCD'"),
    "channels left over": (ops.DepthToSpace(block_size=3), [X], ShapeError, "blocks of 3 by 3"),
    "pixels left over": (ops.SpaceToDepth(block_size=4), [X], ShapeError, "blocks of 4 by 4"),
    "rows left over": (ops.SpaceToBatch(block_size=(3, 2)), [X], ShapeError, "blocks of 3"),
    "images left over": (ops.BatchToSpace(block_size=(2, 2)), [X], ShapeError, "blocks of [2,2]"),
    "crop too much": (
        ops.BatchToSpace(),
        [X, [2], [5, 4]],
        ShapeError,
        "cannot crop [5,4] from a length of 8",
    ),
    "empty block": (ops.SpaceToBatch(), [X, [0, 1]], ShapeError, "[0,1] is not a block"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
