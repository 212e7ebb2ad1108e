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

from ohai.errors import BadAttribute, ModelError, ShapeError
from ohai.graph import dtypes
from ohai.ops import unary

SPECIAL = floats([1, np.inf, -np.inf, np.nan])


@pytest.mark.parametrize(
    "name",
    ["Abs", "Neg", "Ceil", "Floor", "Round", "Sin", "Cos", "Erf", "Log", "Sqrt", "Reciprocal"],
)
@pytest.mark.parametrize("shape", [(3, 19), (), (2, 0)])
def test_matches_onnxruntime(name, shape):
    x = floats(5 * normal(*shape))
    check(getattr(unary, name)(), [x], onnx_result(name, x))


KNOWN = {
    "ties round to even": (unary.Round(), [floats([0.5, 1.5, 2.5, -2.5])], floats([0, 2, 2, -2])),
    "integers are round": (unary.Floor(), [ints([2**31 - 1])], ints([2**31 - 1])),
    "integer abs": (unary.Abs(), [ints([-3, 4])], ints([3, 4])),
    "square": (unary.Square(), [floats([-3, 0.5])], floats([9, 0.25])),
    "rsqrt": (unary.Rsqrt(), [floats([4, 0, -1])], floats([0.5, np.inf, np.nan])),
    "log1p": (unary.Log1p(), [floats([math.e - 1, -1])], floats([1, -np.inf])),
    "exp": (unary.ExpFusion(), [floats([0, 1, -200])], floats([1, math.e, 0])),
    "exp with a base": (unary.ExpFusion(base=2), [floats([3, -1])], floats([8, 0.5])),
    "exp with everything": (
        unary.ExpFusion(base=3, scale=2, shift=1),
        [floats([1, -0.5])],
        floats([27, 1]),
    ),
    "not": (unary.LogicalNot(), [np.array([True, False])], np.array([False, True])),
    "not keeps the type": (unary.LogicalNot(), [floats([0, 2])], floats([1, 0])),
    "finite": (unary.IsFinite(), [SPECIAL], np.array([True, False, False, False])),
    "infinite": (unary.IsInf(), [SPECIAL.astype("f2")], np.array([False, True, True, False])),
}


@table(("op", "inputs", "expected"), KNOWN)
def test_known_result(op, inputs, expected):
    check(op, inputs, expected)


@pytest.mark.parametrize("source", ["bool", "uint8", "int32", "int64", "float16", "float32"])
@pytest.mark.parametrize("target", ["bool", "int8", "int32", "int64", "float16", "float32"])
def test_cast(source, target):
    x = normal(20, dtype=source)
    convert = {"b": bool, "i": math.trunc, "f": float}[np.dtype(target).kind]
    expected = np.array([convert(value) for value in x.tolist()], target)
    check(unary.Cast(), [x, dtypes.to_id(np.dtype(target))], expected)


REFUSALS = {
    "integer sine": (unary.Sin(), [ints([1])], ShapeError, "takes float data, not int32[1]"),
    "negative base": (unary.ExpFusion(base=-2), [SPECIAL], BadAttribute, "base -2"),
    "cast to text": (unary.Cast(), [SPECIAL, 12], ShapeError, "cannot cast to string"),
    "cast to nothing": (unary.Cast(), [SPECIAL, 99], ModelError, "99 is not the id"),
    "no target": (unary.Cast(), [SPECIAL], ModelError, "has 1 inputs and takes 2"),
}


@table(("op", "inputs", "error", "message"), REFUSALS)
def test_refusal(op, inputs, error, message):
    check_refused(op, inputs, error, message)
