"""Activation functions."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.elementwise import arranged, combine, map_input
from ohai.cpu.lowering.shared.epilogue import function_of
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Function, apply, elementwise
from ohai.ops.activation import GLU, Activation, Clip, Elu, LeakyRelu, PReLUFusion
from ohai.sizes import between


@lowers(Activation)
def lower_activation(b: FragmentBuilder, op: Activation) -> None:
    map_input(b, function_of(op))


@lowers(LeakyRelu, Elu)
def lower_leaky_activation(b: FragmentBuilder, op: LeakyRelu | Elu) -> None:
    if isinstance(op, Elu):
        map_input(b, Function(lib.FUNCTION_ELU, alpha=op.alpha))
    else:
        map_input(b, Function(lib.FUNCTION_LEAKY_RELU, alpha=op.negative_slope))


@lowers(Clip)
def lower_clip(b: FragmentBuilder, op: Clip) -> None:
    if len(b.inputs) == 3 and (b.types[0].dtype.kind != "f" or _has_computed_bound(b)):
        out, x = arranged(b, b.input(0, None))
        low, high = (b.input(index, x.dtype).reshaped() for index in (1, 2))
        combine(b, "MAXIMUM", out, x, low)
        combine(b, "MINIMUM", out, out, high)
        return
    if _has_computed_bound(b):
        raise NotNative
    bounds = [op.min, op.max]
    for index, bound in enumerate(b.operands[1:]):
        bounds[index] = bound.values().item() if bound.size else bounds[index]
    map_input(b, Function(lib.FUNCTION_CLAMP, *bounds))


def _has_computed_bound(b: FragmentBuilder) -> bool:
    return any(bound.size and bound.data is None for bound in b.operands[1:])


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
