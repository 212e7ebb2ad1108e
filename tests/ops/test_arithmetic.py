import math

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

from ohai.errors import BadAttribute, RunError, ShapeError
from ohai.ops import arithmetic as ops
from ohai.ops.attributes import ActivationType, EltwiseMode

LIKE_ONNX = {
    "add": (ops.AddFusion(), "Add", {}),
    "sub": (ops.SubFusion(), "Sub", {}),
    "mul": (ops.MulFusion(), "Mul", {}),
    "div": (ops.DivFusion(), "Div", {}),
    "real div": (ops.RealDiv(), "Div", {}),
    "mod": (ops.Mod(), "Mod", {"fmod": 1}),
    "max": (ops.Maximum(), "Max", {}),
    "min": (ops.Minimum(), "Min", {}),
    "bias": (ops.BiasAdd(), "Add", {}),
    "add n": (ops.AddN(), "Add", {}),
    "product": (ops.Eltwise(), "Mul", {}),
    "sum": (ops.Eltwise(mode=EltwiseMode.SUM), "Add", {}),
    "largest": (ops.Eltwise(mode=EltwiseMode.MAXIMUM), "Max", {}),
}
BROADCASTS = [((2, 17), (17,)), ((3, 1, 5), (4, 1)), ((), (3,)), ((), ()), ((0, 3), (1, 3))]


@table(("op", "op_type", "attributes"), LIKE_ONNX)
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_matches_onnxruntime(op, op_type, attributes, dtype):
    for left, right in BROADCASTS:
        a, b = normal(*left, dtype=dtype), normal(*right, dtype=dtype, seed=1)
        b[b == 0] = 3
        check(op, [a, b], onnx_result(op_type, a, b, **attributes))


@pytest.mark.parametrize("make", [ints, floats])
def test_division_rounds_down(make):
    a, b = make([7, -7, 7, -7, 6]), make([2, 2, -2, -2, -3])
    check(ops.FloorDiv(), [a, b], make([3, -4, -4, 3, -2]))
    check(ops.FloorMod(), [a, b], make([1, 1, -1, -1, 0]))


RELU, RELU6 = ActivationType.RELU, ActivationType.RELU6
X = floats([[1, 2, 3], [4, 5, 6]])
KNOWN = {
    "add, relu6": (
        ops.AddFusion(activation_type=RELU6),
        [floats([-3, 1, 9]), 1.0],
        floats([0, 2, 6]),
    ),
    "sub, relu": (ops.SubFusion(activation_type=RELU), [ints([1, 5]), 2], ints([0, 3])),
    "mul, tanh": (
        ops.MulFusion(activation_type=ActivationType.TANH),
        [floats([1]), 0.5],
        floats([math.tanh(0.5)]),
    ),
    "div, relu": (ops.DivFusion(activation_type=RELU), [floats([-4, 4]), 2.0], floats([0, 2])),
    "float by zero": (
        ops.DivFusion(),
        [floats([1, -1, 0]), 0.0],
        floats([np.inf, -np.inf, np.nan]),
    ),
    "large integers": (
        ops.DivFusion(),
        [ints([2**31 - 1, -(2**31)]), 3],
        ints([715827882, -715827882]),
    ),
    "squared difference": (ops.SquaredDifference(), [floats([1, 5]), 2.0], floats([1, 9])),
    "power": (ops.PowFusion(), [floats([-2, 4, -1]), [3.0, 0.5, 0.5]], floats([-8, 2, np.nan])),
    "scaled power": (ops.PowFusion(scale=2, shift=1), [floats([1, -2]), 2.0], floats([9, 9])),
    "integer exponent": (ops.PowFusion(), [floats([2, 4]), -1], floats([0.5, 0.25])),
    "integer power": (ops.PowFusion(), [ints([3, 2, -1]), [19, -1, -3]], ints([3**19, 0, -1])),
    "three terms": (ops.AddN(), [X, [1.0, 0.0, 0.0], 10.0], floats([[12, 12, 13], [15, 15, 16]])),
    "one term": (ops.AddN(), [X], X),
    "scale from the front": (
        ops.ScaleFusion(),
        [X, [2.0, -1.0]],
        floats([[2, 4, 6], [-4, -5, -6]]),
    ),
    "scale, offset, relu": (
        ops.ScaleFusion(axis=-1, activation_type=RELU),
        [X, [1.0, -1.0, 2.0], [0.0, 3.0, 1.0]],
        floats([[1, 1, 7], [4, 0, 13]]),
    ),
    "scale a scalar": (ops.ScaleFusion(), [floats(2), [3.0], [1.0]], floats(7)),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


REFUSALS = {
    "shapes": (ops.AddFusion(), [X, normal(2)], ShapeError, "cannot broadcast [2,3] with [2]"),
    "types": (ops.MulFusion(), [X, ints(1)], ShapeError, "float32[2,3] and int32[]"),
    "div by zero": (ops.DivFusion(), [ints([1]), ints([0])], RunError, "division by zero"),
    "floor div by zero": (ops.FloorDiv(), [ints([1]), ints([0])], RunError, "division by zero"),
    "floor mod by zero": (ops.FloorMod(), [ints([1]), ints([0])], RunError, "division by zero"),
    "mode": (ops.Eltwise(mode=EltwiseMode.UNKNOWN), [X, X], BadAttribute, "mode 3"),
    "fused parameters": (
        ops.AddFusion(activation_type=ActivationType.ELU),
        [X, X],
        BadAttribute,
        "ELU has parameters",
    ),
    "scale's length": (
        ops.ScaleFusion(),
        [X, normal(3)],
        ShapeError,
        "from axis 0 of float32[2,3]",
    ),
    "offset's rank": (
        ops.ScaleFusion(axis=1),
        [X, normal(3), X],
        ShapeError,
        "[2,3] does not broadcast to [3]",
    ),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
