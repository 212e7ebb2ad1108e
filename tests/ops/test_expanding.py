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

from ohai.errors import BadAttribute, LimitError, ShapeError
from ohai.ops.attributes import PaddingMode
from ohai.ops.expanding import BroadcastTo, PadFusion, TileFusion

REFLECT = PadFusion(padding_mode=PaddingMode.REFLECT)
SYMMETRIC = PadFusion(padding_mode=PaddingMode.SYMMETRIC)


@pytest.mark.parametrize("dtype", ["float32", "int32", "uint8"])
def test_matches_onnxruntime(dtype):
    x, value = normal(3, 1, 4, dtype=dtype), np.dtype(dtype).type(7)
    pairs, onnx_pads = [[1, 2], [0, 0], [3, 0]], [1, 0, 3, 2, 0, 0]
    check(PadFusion(), [x, pairs, value], onnx_result("Pad", x, onnx_pads, value))
    check(REFLECT, [x, pairs], onnx_result("Pad", x, onnx_pads, mode="reflect"))
    check(TileFusion(), [x, [2, 3, 1]], onnx_result("Tile", x, [2, 3, 1]))
    check(BroadcastTo(), [x, [2, 1, 5, 1]], onnx_result("Expand", x, [2, 1, 5, 1]))


ROW = ints([[1, 2]])
KNOWN = {
    "symmetric": (SYMMETRIC, [ints([1, 2, 3]), [3, 1]], ints([3, 2, 1, 1, 2, 3, 3])),
    "pad by attributes": (
        PadFusion(paddings=((1, 0),), constant_value=9),
        [ints([1])],
        ints([9, 1]),
    ),
    "pad nothing": (PadFusion(), [floats([]), [1, 1], 5.0], floats([5, 5])),
    "pad a scalar": (PadFusion(), [floats(2), []], floats(2)),
    "tile from the front": (TileFusion(), [ROW, [2]], ints([[1, 2], [1, 2]])),
    "tile by dims": (TileFusion(dims=(1,)), [ROW, [2]], ints([[1, 2, 1, 2]])),
    "tile no times": (TileFusion(), [ROW, [0, 2]], np.zeros((0, 4), np.int32)),
    "broadcast by attribute": (BroadcastTo(shape=(2, -1)), [ROW], ints([[1, 2], [1, 2]])),
    "keep a size, add an axis": (BroadcastTo(), [ints([1, 2]), [1, -1]], ROW),
    "broadcast to nothing": (BroadcastTo(), [ROW, [0, 1]], ROW[:0]),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "negative width": (PadFusion(), [ROW, [0, 0, -1, 0]], ShapeError, "paddings [0,0,-1,0]"),
    "too few widths": (PadFusion(), [ROW, [1, 1]], ShapeError, "per axis of [1,2]"),
    "mirror too wide": (REFLECT, [ROW, [0, 0, 2, 0]], ShapeError, "too short to mirror 2"),
    "mode": (
        PadFusion(padding_mode=PaddingMode.MODE_RESERVED),
        [ROW, [0] * 4],
        BadAttribute,
        "padding_mode 3",
    ),
    "negative multiple": (TileFusion(), [ROW, [1, -1]], ShapeError, "[1,-1] times"),
    "terabytes": (TileFusion(), [ROW, [2**20, 2**20]], LimitError, "OHAI_MAX_TENSOR_BYTES"),
    "no broadcast": (BroadcastTo(), [ROW, [3]], ShapeError, "cannot broadcast [1,2] with [3]"),
    "negative size": (BroadcastTo(), [ROW, [-2, 2]], ShapeError, "to [-2,2]"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
