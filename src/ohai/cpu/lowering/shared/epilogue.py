"""What a kernel does to its results on the way out: a bias, a residual and an activation."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import IDENTITY, Function
from ohai.cpu.steps.views import View
from ohai.graph import Operand, Operator, Shape
from ohai.ops.activation import Activation
from ohai.ops.attributes import ActivationType
from ohai.ops.fused import as_fused, own_activation

_KINDS = {
    ActivationType.SIGMOID: lib.FUNCTION_SIGMOID,
    ActivationType.ELU: lib.FUNCTION_ELU,
    ActivationType.LEAKY_RELU: lib.FUNCTION_LEAKY_RELU,
    ActivationType.ABS: lib.FUNCTION_ABS,
    ActivationType.SOFTPLUS: lib.FUNCTION_SOFTPLUS,
    ActivationType.TANH: lib.FUNCTION_TANH,
    ActivationType.HSWISH: lib.FUNCTION_HSWISH,
    ActivationType.HSIGMOID: lib.FUNCTION_HSIGMOID,
    ActivationType.SWISH: lib.FUNCTION_SWISH,
    ActivationType.GELU: lib.FUNCTION_GELU,
}


class Epilogue(NamedTuple):
    """The bias has one value per column. The residual has the output's shape and dense rows.

    `slopes` are a PReLU's, one per column, in place of a function. Only convolutions have them.
    """

    bias: View | None = None
    residual: View | None = None
    function: Function = IDENTITY
    slopes: View | None = None


def function_of(op: Activation) -> Function:
    if bounds := op.bounds:
        return IDENTITY if bounds == IDENTITY[1:3] else Function(lib.FUNCTION_CLAMP, *bounds)
    if op.activation_type == ActivationType.GELU and op.approximate:
        return Function(lib.FUNCTION_GELU_TANH)
    if op.activation_type not in _KINDS:
        raise NotNative
    return Function(_KINDS[op.activation_type], alpha=op.alpha)


def activation(op: Operator) -> Function:
    """The function that an operator ends in: its own, or one that was fused in its place."""
    fused = as_fused(op)
    if fused.activation is not None:
        return function_of(fused.activation)
    own = own_activation(fused.core)
    return function_of(Activation(activation_type=own)) if own else IDENTITY


def ending(b: FragmentBuilder, op: Operator) -> Epilogue:
    """What a layer does last."""
    slopes = as_fused(op).slopes
    return Epilogue(function=activation(op), slopes=b.table(np.array(slopes)) if slopes else None)


def core_operands(b: FragmentBuilder) -> list[Operand]:
    """The node's operands as its core sees them: without a residual, and with weights decoded."""
    return as_fused(b.node.op).core_operands(b.operands)


def layer_output(b: FragmentBuilder, core_shape: Shape) -> tuple[View, Epilogue]:
    """The output and epilogue of a layer whose inputs are (x, weights, [bias], [residual])."""
    count = len(core_operands(b))
    if core_shape != b.types[0].shape:
        raise NotNative  # The residual broadcasts the result.
    bias = b.vector(2) if count > 2 else None
    residual = reusable = None
    if count < len(b.operands):
        residual = b.with_dense_rows(b.input(count).broadcast(core_shape))
        if all(view.slot != residual.slot for view in b.inputs[:count]):
            reusable = residual
    epilogue = ending(b, b.node.op)._replace(bias=bias, residual=residual)
    return b.output(strided=True, over=reusable), epilogue
