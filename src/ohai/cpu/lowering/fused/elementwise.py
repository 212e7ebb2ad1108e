"""Several element-wise operators as one pass, and the widening of compact weights."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.arithmetic import OPERATIONS, POWERS
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.elementwise import arranged
from ohai.cpu.lowering.shared.epilogue import activation, function_of
from ohai.cpu.lowering.unary import FUNCTIONS, lower_cast
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import Function, Walk, elementwise
from ohai.cpu.steps.views import View
from ohai.graph import Operator, dtypes
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import PowFusion
from ohai.ops.fused import MultiplyAdd, Pointwise, Widen, as_fused
from ohai.ops.unary import ExpFusion

_STAGE = struct.Struct("5q3d")  # A `struct pointwise_stage`.


@lowers(MultiplyAdd)
def lower_multiply_add(b: FragmentBuilder, op: MultiplyAdd) -> None:
    views = arranged(b, *map(b.input, range(3)))
    elementwise(b, lib.OPERATION_MULTIPLY_THEN_ADD, *views, then=activation(b.node.op))


@lowers(Pointwise)
def lower_pointwise(b: FragmentBuilder, op: Pointwise) -> None:
    numbers: list[float] = []
    tensors: list[View] = []
    sources = []
    for index, operand in enumerate(b.operands):
        if b.node.inputs[index].constant is not None and operand.size == 1:
            sources.append(lib.POINTWISE_FIRST_NUMBER + len(numbers))
            numbers.append(operand.values().item())
        else:
            tensors.append(b.input(index))
            sources.append(len(tensors))
    sources += range(lib.WALK_OPERANDS, lib.WALK_OPERANDS + len(op.stages))
    table, cycles = b"", 0.0
    for stage, places in op.stages:
        own = [sources[place] for place in places]
        operation, function = _stage(stage, numbers, own)
        table += _STAGE.pack(operation, *[*own, 0, 0][:3], *function)
        cycles += 0.2 + function.cycles
    out, *inputs = arranged(b, *tensors)
    views = [out, *(x.broadcast(out.shape) for x in inputs)]
    tasks, words = Walk.over(views).with_unit_run(views).split(b, cycles)
    with b.scope():
        b.emit(
            "pointwise",
            tasks,
            operands=views,
            stages=b.table(np.frombuffer(table, np.int64), dtypes.INT64),
            numbers=b.table(np.array(numbers)) if numbers else None,
            blocks=b.scratch((len(op.stages) - 1, lib.POINTWISE_BLOCK)),
            walk=words,
            count=len(op.stages),
        )


def _stage(op: Operator, numbers: Sequence[float], sources: Sequence[int]) -> tuple[int, Function]:
    """For the operators that passes/rewrites/pointwise.py joins."""
    core = as_fused(op).core
    if isinstance(op, Activation):
        return lib.OPERATION_APPLY, function_of(op)
    if isinstance(op, ExpFusion):
        return lib.OPERATION_APPLY, Function(lib.FUNCTION_EXP)
    if isinstance(op, PowFusion):
        exponent = numbers[sources[1] - lib.POINTWISE_FIRST_NUMBER]
        return lib.OPERATION_APPLY, Function(POWERS[exponent])
    if type(op) in FUNCTIONS:
        return lib.OPERATION_APPLY, Function(FUNCTIONS[type(op)])
    name = "MULTIPLY_THEN_ADD" if isinstance(core, MultiplyAdd) else OPERATIONS[type(core)]
    return getattr(lib, f"OPERATION_{name}"), activation(op)


@lowers(Widen)
def lower_widen(b: FragmentBuilder, op: Widen) -> None:
    lower_cast(b, op)
