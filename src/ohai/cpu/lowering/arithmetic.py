"""Element-wise arithmetic."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared import integers
from ohai.cpu.lowering.shared.elementwise import arranged, combine, map_scaled_input
from ohai.cpu.lowering.shared.epilogue import activation
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Function, copy, elementwise
from ohai.graph import Operator, dtypes
from ohai.ops import arithmetic
from ohai.ops.attributes import EltwiseMode

POWERS = {
    1: lib.FUNCTION_IDENTITY,
    2: lib.FUNCTION_SQUARE,
    3: lib.FUNCTION_CUBE,
    0.5: lib.FUNCTION_SQRT,
    -0.5: lib.FUNCTION_RSQRT,
    -1: lib.FUNCTION_RECIPROCAL,
}
# The name of each operator's operation, after OPERATION_ for floats and INTEGER_ for the rest.
OPERATIONS: dict[type[Operator], str] = {
    arithmetic.AddFusion: "ADD",
    arithmetic.BiasAdd: "ADD",
    arithmetic.SubFusion: "SUBTRACT",
    arithmetic.MulFusion: "MULTIPLY",
    arithmetic.DivFusion: "DIVIDE",
    arithmetic.RealDiv: "DIVIDE",
    arithmetic.FloorDiv: "FLOOR_DIVIDE",
    arithmetic.Mod: "REMAINDER",
    arithmetic.FloorMod: "MODULO",
    arithmetic.Maximum: "MAXIMUM",
    arithmetic.Minimum: "MINIMUM",
    arithmetic.SquaredDifference: "SQUARED_DIFFERENCE",
}
_DIVISIONS = ("DIVIDE", "FLOOR_DIVIDE", "REMAINDER", "MODULO")
_ELTWISE = {EltwiseMode.SUM: "ADD", EltwiseMode.PROD: "MULTIPLY", EltwiseMode.MAXIMUM: "MAXIMUM"}


@lowers(arithmetic.PowFusion)
def lower_power(b: FragmentBuilder, op: arithmetic.PowFusion) -> None:
    exponent = b.operands[1].data
    if exponent is not None and exponent.size == 1 and exponent.item() in POWERS:
        map_scaled_input(b, op.scale, op.shift, Function(POWERS[exponent.item()]))
    elif (op.scale, op.shift) == (1, 0):
        exponents = integers.converted(b, b.input(1, None), dtypes.FLOAT32)
        elementwise(b, lib.OPERATION_POWER, *arranged(b, b.input(0), exponents))
    else:
        raise NotNative


@lowers(*OPERATIONS, arithmetic.Eltwise)
def lower_binary(b: FragmentBuilder, op: Operator) -> None:
    inputs = [b.input(0, None), b.input(1, None)]
    name = _ELTWISE[op.mode] if isinstance(op, arithmetic.Eltwise) else OPERATIONS[type(op)]
    may_fail = inputs[0].dtype.kind != "f" and name in _DIVISIONS
    combine(b, name, *arranged(b, *inputs, may_fail=may_fail), then=activation(b.node.op))


@lowers(arithmetic.AddN)
def lower_sum(b: FragmentBuilder, op: arithmetic.AddN) -> None:
    out = b.output(strided=True)
    total, *terms = (b.with_dense_rows(b.input(index)) for index in range(len(b.inputs)))
    for term in terms:
        elementwise(b, lib.OPERATION_ADD, out, total, term)
        total = out
    copy(b, out, total)


@lowers(arithmetic.ScaleFusion)
def lower_scale(b: FragmentBuilder, op: arithmetic.ScaleFusion) -> None:
    parameters = [
        b.reshaped(b.input(index), op.aligned_shape(b.operands[0], b.operands[index]))
        for index in range(1, len(b.inputs))
    ]
    operation = lib.OPERATION_MULTIPLY_ADD if len(parameters) == 2 else lib.OPERATION_MULTIPLY
    views = arranged(b, b.input(0), *parameters)
    elementwise(b, operation, *views, then=activation(b.node.op))
