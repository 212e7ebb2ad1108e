"""Functions of one number, and casts."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import converted, sign
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.graph import Operator
from ohai.ops import unary

_PRIMITIVES: dict[str, Operator] = {
    "ABS": unary.Abs(),
    "CEIL": unary.Ceil(),
    "COS": unary.Cos(),
    "EXP": unary.ExpFusion(),
    "FLOOR": unary.Floor(),
    "LOG": unary.Log(),
    "LOGICAL_NOT": unary.LogicalNot(),
    "NEG": unary.Neg(),
    "ROUND": unary.Round(),
    "RSQRT": unary.Rsqrt(),
    "SIN": unary.Sin(),
    "SQRT": unary.Sqrt(),
}


@rule(*_PRIMITIVES)
def function(node: SourceNode, x: Tensor) -> Tensor:
    return x.apply(_PRIMITIVES[node.kind])


@rule("SQUARE")
def square(node: SourceNode, x: Tensor) -> Tensor:
    return x * x


@rule("SIGN")
def sign_of(node: SourceNode, x: Tensor) -> Tensor:
    return sign(x)


@rule("CAST")
def cast(node: SourceNode, x: Tensor) -> Tensor:
    """It takes no notice of a grid."""
    return converted(node.stored(0), node.outputs[0].converted_dtype)
