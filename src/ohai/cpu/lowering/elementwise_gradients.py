"""Gradients of activations and arithmetic."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.formulas import compute, flat, flat_output
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import Function, apply
from ohai.cpu.steps.views import View
from ohai.graph import Operator, dtypes
from ohai.ops import elementwise_gradients as gradients
from ohai.ops.attributes import ActivationType
from ohai.ops.shapes import broadcast

_NEGATE = Function(lib.FUNCTION_NEG)


@lowers(gradients.ActivationGrad)
def lower_activation_gradient(b: FragmentBuilder, op: gradients.ActivationGrad) -> None:
    dy, saved = flat(b, op.dy_position), flat(b, 1 - op.dy_position)
    kind = ActivationType(op.activation_type)
    parameters: dict[ActivationType, list[float]] = {
        ActivationType.RELU: [math.inf],
        ActivationType.RELU6: [6],
        ActivationType.LEAKY_RELU: [op.alpha],
        ActivationType.ELU: [op.alpha or 1],
    }
    name = "RELU" if kind == ActivationType.RELU6 else kind.name
    operation = getattr(lib, f"OPERATION_{name}_GRADIENT")
    compute(b, operation, dy, saved, *parameters.get(kind, []), out=flat_output(b, over=dy))


@lowers(gradients.AbsGrad)
def lower_magnitude_gradient(b: FragmentBuilder, op: Operator) -> None:
    compute(b, lib.OPERATION_ABS_GRADIENT, flat(b, 1), flat(b, 0), out=flat_output(b))


@lowers(gradients.SqrtGrad)
def lower_root_gradient(b: FragmentBuilder, op: Operator) -> None:
    twice = compute(b, lib.OPERATION_MULTIPLY, flat(b, 0), 2, out=flat_output(b))
    compute(b, lib.OPERATION_DIVIDE, flat(b, 1), twice, out=twice)


@lowers(gradients.RsqrtGrad)
def lower_inverse_root_gradient(b: FragmentBuilder, op: Operator) -> None:
    y, out = flat(b, 0), compute(b, lib.OPERATION_MULTIPLY, flat(b, 1), -0.5, out=flat_output(b))
    for _ in range(3):  # The cube alone could overflow where the result does not.
        compute(b, lib.OPERATION_MULTIPLY, out, y, out=out)


@lowers(gradients.LogGrad)
def lower_logarithm_gradient(b: FragmentBuilder, op: Operator) -> None:
    compute(b, lib.OPERATION_DIVIDE, flat(b, 0), flat(b, 1), out=flat_output(b))


@lowers(gradients.NegGrad)
def lower_negation_gradient(b: FragmentBuilder, op: Operator) -> None:
    apply(b, _NEGATE, flat_output(b), flat(b, 0))


@lowers(gradients.PowerGrad)
def lower_power_gradient(b: FragmentBuilder, op: gradients.PowerGrad) -> None:
    dy, out = flat(b, 0), flat_output(b)
    if op.power == 0:
        compute(b, lib.OPERATION_APPLY, 0, out=out)
        return
    compute(b, lib.OPERATION_MULTIPLY_ADD, flat(b, 1), op.scale, op.shift, out=out)
    compute(b, lib.OPERATION_POWER, out, op.power - 1, out=out)
    compute(b, lib.OPERATION_MULTIPLY, out, op.power * op.scale, out=out)
    compute(b, lib.OPERATION_MULTIPLY, out, dy, out=out)


@lowers(gradients.BiasAddGrad)
def lower_bias_gradient(b: FragmentBuilder, op: Operator) -> None:
    dy = b.input(0)
    reduce(b, b.output(), dy, range(dy.rank - 1), lib.REDUCTION_SUM)


@lowers(gradients.AddGrad, gradients.SubGrad, gradients.MulGrad, gradients.DivGrad)
def lower_arithmetic_gradient(b: FragmentBuilder, op: Operator) -> None:
    left, right = b.dense(b.input(1)), b.dense(b.input(2))
    to_left = to_right = dy = flat(b, 0).reshaped(*broadcast(left.shape, right.shape))
    if isinstance(op, gradients.SubGrad):
        to_right = compute(b, lib.OPERATION_APPLY, dy, then=_NEGATE)
    elif isinstance(op, gradients.MulGrad):
        to_left, to_right = (compute(b, lib.OPERATION_MULTIPLY, dy, x) for x in (right, left))
    elif isinstance(op, gradients.DivGrad):
        to_left = compute(b, lib.OPERATION_DIVIDE, dy, right)
        to_right = compute(b, lib.OPERATION_MULTIPLY, to_left, left, then=_NEGATE)
        compute(b, lib.OPERATION_DIVIDE, to_right, right, out=to_right)
    _sum_to_outputs(b, to_left, to_right)


@lowers(gradients.MaximumGrad, gradients.MinimumGrad)
def lower_extremum_gradient(b: FragmentBuilder, op: Operator) -> None:
    pair = b.dense(b.input(0)), b.dense(b.input(1))
    lesser, greater = pair[::-1] if isinstance(op, gradients.MaximumGrad) else pair
    left_wins = compute(b, lib.OPERATION_LESS, lesser, greater, dtype=dtypes.BOOL)
    dy = flat(b, 2).reshaped(*left_wins.shape)
    to_left = compute(b, lib.OPERATION_SELECT, left_wins, dy, 0)
    _sum_to_outputs(b, to_left, compute(b, lib.OPERATION_SELECT, left_wins, 0, dy))


def _sum_to_outputs(b: FragmentBuilder, *broadcast_gradients: View) -> None:
    for index, (wanted, gradient) in enumerate(zip(b.types, broadcast_gradients, strict=False)):
        axes = gradients.broadcast_axes(gradient.shape, wanted.shape)
        reduce(b, b.output(index), gradient, axes, lib.REDUCTION_SUM)
