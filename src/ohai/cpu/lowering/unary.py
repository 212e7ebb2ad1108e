"""Functions of each element on its own, and casts."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared import integers
from ohai.cpu.lowering.shared.elementwise import arranged, map_input, map_scaled_input
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import Function, cast, elementwise
from ohai.graph import Operator, dtypes
from ohai.ops import unary

FUNCTIONS: dict[type[Operator], int] = {
    unary.Abs: lib.FUNCTION_ABS,
    unary.Ceil: lib.FUNCTION_CEIL,
    unary.Cos: lib.FUNCTION_COS,
    unary.Erf: lib.FUNCTION_ERF,
    unary.Floor: lib.FUNCTION_FLOOR,
    unary.Log: lib.FUNCTION_LOG,
    unary.Log1p: lib.FUNCTION_LOG1P,
    unary.Neg: lib.FUNCTION_NEG,
    unary.Reciprocal: lib.FUNCTION_RECIPROCAL,
    unary.Round: lib.FUNCTION_ROUND,
    unary.Rsqrt: lib.FUNCTION_RSQRT,
    unary.Sin: lib.FUNCTION_SIN,
    unary.Sqrt: lib.FUNCTION_SQRT,
    unary.Square: lib.FUNCTION_SQUARE,
}


@lowers(*FUNCTIONS)
def lower_function(b: FragmentBuilder, op: Operator) -> None:
    x = b.input(0, None)
    if x.dtype.kind == "f":
        map_input(b, Function(FUNCTIONS[type(op)]))
    elif isinstance(op, unary.Rounding):
        b.result(x)
    elif isinstance(op, unary.Square):
        integers.arithmetic(b, lib.INTEGER_MULTIPLY, *arranged(b, x, x))
    else:
        operation = lib.INTEGER_SUBTRACT if isinstance(op, unary.Neg) else lib.INTEGER_DISTANCE
        out, x = arranged(b, x)
        integers.arithmetic(b, operation, out, b.table(0, x.dtype), x)


@lowers(unary.ExpFusion)
def lower_exp(b: FragmentBuilder, op: unary.ExpFusion) -> None:
    map_scaled_input(b, *op.exponent(), Function(lib.FUNCTION_EXP))


@lowers(unary.LogicalNot)
def lower_not(b: FragmentBuilder, op: Operator) -> None:
    elementwise(b, lib.OPERATION_NOT, *arranged(b, b.input(0, dtypes.BOOL)))


@lowers(unary.IsInf, unary.IsFinite)
def lower_is_infinite(b: FragmentBuilder, op: unary.IsInf | unary.IsFinite) -> None:
    finite = isinstance(op, unary.IsFinite)
    operation = lib.OPERATION_IS_FINITE if finite else lib.OPERATION_IS_INFINITE
    elementwise(b, operation, *arranged(b, b.input(0)))


@lowers(unary.Cast)
def lower_cast(b: FragmentBuilder, op: Operator) -> None:
    x = b.input(0, None)
    if x.dtype == b.types[0].dtype:
        b.result(x)
    else:
        cast(b, *arranged(b, x))
