"""Element-wise operators. They work in the order in which their largest input lies in memory."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering import integers
from ohai.cpu.lowering.epilogue import activation, function_of
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import IDENTITY, Function, apply, cast, copy, elementwise
from ohai.cpu.steps.views import View, memory_order
from ohai.graph import Array, Operator, dtypes
from ohai.ops import arithmetic, comparison, unary
from ohai.ops.activation import GLU, Activation, Clip, Elu, LeakyRelu, PReLUFusion
from ohai.ops.attributes import EltwiseMode
from ohai.ops.fused import MultiplyAdd, Widen
from ohai.ops.quantization import Dequantize
from ohai.ops.selection import MaskedFill, Select, Where
from ohai.ops.shapes import inverse
from ohai.sizes import between

_FUNCTIONS: dict[type[Operator], int] = {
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
_POWERS = {
    1: lib.FUNCTION_IDENTITY,
    2: lib.FUNCTION_SQUARE,
    3: lib.FUNCTION_CUBE,
    0.5: lib.FUNCTION_SQRT,
    -0.5: lib.FUNCTION_RSQRT,
    -1: lib.FUNCTION_RECIPROCAL,
}
# The name of each operator's operation, after OPERATION_ for floats and INTEGER_ for the rest.
_OPERATIONS: dict[type[Operator], str] = {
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
    comparison.Equal: "EQUAL",
    comparison.NotEqual: "NOT_EQUAL",
    comparison.Less: "LESS",
    comparison.LessEqual: "LESS_EQUAL",
}
_MIRRORED: dict[type[Operator], str] = {
    comparison.Greater: "LESS",
    comparison.GreaterEqual: "LESS_EQUAL",
}
_DIVISIONS = ("DIVIDE", "FLOOR_DIVIDE", "REMAINDER", "MODULO")
_ELTWISE = {EltwiseMode.SUM: "ADD", EltwiseMode.PROD: "MULTIPLY", EltwiseMode.MAXIMUM: "MAXIMUM"}


def arranged(b: FragmentBuilder, *inputs: View, may_fail: bool = False) -> list[View]:
    """The node's output, then `inputs`: copied if they lie across the output's memory.

    A step that `may_fail` overwrites no input, as they must then say why.
    """
    largest = max(inputs, key=lambda x: x.size if 0 not in x.strides else 0)
    like = largest.broadcast(b.types[0].shape)
    out = b.output(strided=True, like=like, over=None if may_fail else largest)
    order = memory_order(out)
    inner = next((axis for axis in reversed(order) if out.shape[axis] > 1), None)
    views = [out]
    for x in inputs:
        if inner is not None and x.broadcast(out.shape).strides[inner] not in (0, 1):
            x = x.broadcast((1,) * (out.rank - x.rank) + x.shape)
            x = b.dense(x.permuted(order)).permuted(inverse(order))
        views.append(x)
    return views


def _map(b: FragmentBuilder, function: Function) -> None:
    apply(b, function, *arranged(b, b.input(0)))


@lowers(*_FUNCTIONS)
def lower_function(b: FragmentBuilder, op: Operator) -> None:
    x = b.input(0, None)
    if x.dtype.kind == "f":
        _map(b, Function(_FUNCTIONS[type(op)]))
    elif isinstance(op, unary.Rounding):
        b.result(x)
    elif isinstance(op, unary.Square):
        integers.arithmetic(b, lib.INTEGER_MULTIPLY, *arranged(b, x, x))
    else:
        operation = lib.INTEGER_SUBTRACT if isinstance(op, unary.Neg) else lib.INTEGER_DISTANCE
        out, x = arranged(b, x)
        integers.arithmetic(b, operation, out, b.table(0, x.dtype), x)


@lowers(Activation)
def lower_activation(b: FragmentBuilder, op: Activation) -> None:
    _map(b, function_of(op))


@lowers(LeakyRelu, Elu)
def lower_leaky_activation(b: FragmentBuilder, op: LeakyRelu | Elu) -> None:
    if isinstance(op, Elu):
        _map(b, Function(lib.FUNCTION_ELU, alpha=op.alpha))
    else:
        _map(b, Function(lib.FUNCTION_LEAKY_RELU, alpha=op.negative_slope))


@lowers(Clip)
def lower_clip(b: FragmentBuilder, op: Clip) -> None:
    if len(b.inputs) == 3 and (b.types[0].dtype.kind != "f" or _has_computed_bound(b)):
        out, x = arranged(b, b.input(0, None))
        low, high = (b.input(index, x.dtype).reshaped() for index in (1, 2))
        _combine(b, "MAXIMUM", out, x, low)
        _combine(b, "MINIMUM", out, out, high)
        return
    if _has_computed_bound(b):
        raise NotNative
    bounds = [op.min, op.max]
    for index, bound in enumerate(b.operands[1:]):
        bounds[index] = bound.values().item() if bound.size else bounds[index]
    _map(b, Function(lib.FUNCTION_CLAMP, *bounds))


def _has_computed_bound(b: FragmentBuilder) -> bool:
    return any(bound.size and bound.data is None for bound in b.operands[1:])


@lowers(unary.ExpFusion)
def lower_exp(b: FragmentBuilder, op: unary.ExpFusion) -> None:
    _map_scaled(b, *op.exponent(), Function(lib.FUNCTION_EXP))


@lowers(arithmetic.PowFusion)
def lower_power(b: FragmentBuilder, op: arithmetic.PowFusion) -> None:
    exponent = b.operands[1].data
    if exponent is not None and exponent.size == 1 and exponent.item() in _POWERS:
        _map_scaled(b, op.scale, op.shift, Function(_POWERS[exponent.item()]))
    elif (op.scale, op.shift) == (1, 0):
        exponents = integers.converted(b, b.input(1, None), dtypes.FLOAT32)
        elementwise(b, lib.OPERATION_POWER, *arranged(b, b.input(0), exponents))
    else:
        raise NotNative


def _map_scaled(b: FragmentBuilder, scale: float, shift: float, function: Function) -> None:
    if (scale, shift) == (1, 0):
        _map(b, function)
    else:
        views = *arranged(b, b.input(0)), b.table(scale), b.table(shift)
        elementwise(b, lib.OPERATION_MULTIPLY_ADD, *views, then=function)


@lowers(*_OPERATIONS, *_MIRRORED, arithmetic.Eltwise)
def lower_binary(b: FragmentBuilder, op: Operator) -> None:
    inputs = [b.input(0, None), b.input(1, None)]
    if isinstance(op, arithmetic.Eltwise):
        name = _ELTWISE[op.mode]
    elif type(op) in _MIRRORED:
        name, inputs = _MIRRORED[type(op)], inputs[::-1]
    else:
        name = _OPERATIONS[type(op)]
    may_fail = inputs[0].dtype.kind != "f" and name in _DIVISIONS
    _combine(b, name, *arranged(b, *inputs, may_fail=may_fail), then=activation(b.node.op))


def _combine(
    b: FragmentBuilder, name: str, out: View, *inputs: View, then: Function = IDENTITY
) -> None:
    if inputs[0].dtype == dtypes.FLOAT32:
        if name == "FLOOR_DIVIDE":
            if then != IDENTITY:
                raise NotNative
            name, then = "DIVIDE", Function(lib.FUNCTION_FLOOR)
        elementwise(b, getattr(lib, f"OPERATION_{name}"), out, *inputs, then=then)
    elif then == IDENTITY and hasattr(lib, f"INTEGER_{name}"):
        integers.arithmetic(b, getattr(lib, f"INTEGER_{name}"), out, *inputs)
    else:
        raise NotNative


@lowers(comparison.LogicalAnd, comparison.LogicalOr, unary.LogicalNot)
def lower_logic(b: FragmentBuilder, op: Operator) -> None:
    either = lib.OPERATION_AND if isinstance(op, comparison.LogicalAnd) else lib.OPERATION_OR
    inputs = [b.input(index, dtypes.BOOL) for index in range(len(b.inputs))]
    elementwise(b, either if len(inputs) == 2 else lib.OPERATION_NOT, *arranged(b, *inputs))


@lowers(unary.IsInf, unary.IsFinite)
def lower_is_infinite(b: FragmentBuilder, op: unary.IsInf | unary.IsFinite) -> None:
    finite = isinstance(op, unary.IsFinite)
    operation = lib.OPERATION_IS_FINITE if finite else lib.OPERATION_IS_INFINITE
    elementwise(b, operation, *arranged(b, b.input(0)))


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


@lowers(MultiplyAdd)
def lower_multiply_add(b: FragmentBuilder, op: MultiplyAdd) -> None:
    views = arranged(b, *map(b.input, range(3)))
    elementwise(b, lib.OPERATION_MULTIPLY_THEN_ADD, *views, then=activation(b.node.op))


@lowers(PReLUFusion)
def lower_prelu(b: FragmentBuilder, op: PReLUFusion) -> None:
    slope = b.reshaped(b.input(1), op.aligned_shape(*b.operands))
    elementwise(b, lib.OPERATION_PRELU, *arranged(b, b.input(0), slope))


@lowers(GLU)
def lower_gated_unit(b: FragmentBuilder, op: GLU) -> None:
    x, out = b.with_dense_rows(b.input(0)), b.output(strided=True)
    axis = op.axis % x.rank
    half = out.shape[axis]
    apply(b, Function(lib.FUNCTION_SIGMOID), out, x.along(axis, between(half, 2 * half)))
    elementwise(b, lib.OPERATION_MULTIPLY, out, out, x.along(axis, between(0, half)))


@lowers(Where, Select, MaskedFill)
def lower_choice(b: FragmentBuilder, op: Operator) -> None:
    dtype = b.types[0].dtype
    if len(b.inputs) != 3:
        raise NotNative
    positions = (1, 2, 0) if isinstance(op, MaskedFill) else (0, 1, 2)
    wanted = zip(positions, (dtypes.BOOL, dtype, dtype), strict=True)
    inputs = [b.input(position, kind) for position, kind in wanted]
    inputs = [x.reshaped() if x.size == 1 else x for x in inputs]
    if b.operands[0].size == 1 and isinstance(op, Select) and b.operands[1] != b.operands[2]:
        raise NotNative  # It picks a whole tensor, and they differ in shape.
    out, if_set, if_clear, condition = arranged(b, inputs[1], inputs[2], inputs[0])
    integers.select(b, out, condition, if_set, if_clear)


@lowers(unary.Cast, Widen)
def lower_cast(b: FragmentBuilder, op: Operator) -> None:
    x = b.input(0, None)
    if x.dtype == b.types[0].dtype:
        b.result(x)
    else:
        cast(b, *arranged(b, x))


@lowers(Dequantize)
def lower_dequantize(b: FragmentBuilder, op: Dequantize) -> None:
    out, q = arranged(b, b.input(0, None))
    cast(b, out, q)
    parameters = op.quantization

    def table(values: Array) -> View:
        return b.table(parameters.along_axis(values, q.rank))

    offset = b.table(0) if parameters.offset is None else table(parameters.offset)
    elementwise(b, lib.OPERATION_SUBTRACT, out, out, table(parameters.zero_point))
    elementwise(b, lib.OPERATION_MULTIPLY_ADD, out, out, table(parameters.scale), offset)
