"""Optimisers and assignments: the steps that write variables."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.formulas import compute, flat, give
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View, memory_order
from ohai.graph import Operator, dtypes
from ohai.ops import optimizers

_ADDITIONS = {dtypes.FLOAT32: lib.OPERATION_ADD, dtypes.INT32: lib.OPERATION_INT_ADD}


@lowers(optimizers.SGD)
def lower_gradient_descent(b: FragmentBuilder, op: optimizers.SGD) -> None:
    inputs = "weight gradient rate velocity momentum first"
    settings = {"nesterov": op.nesterov, "dampening": op.dampening, "decay": op.weight_decay}
    _optimize(b, "descend", inputs, **settings)
    first = flat(b, 5).at(0)  # Cleared by a step of its own, once every task has read it.
    compute(b, lib.OPERATION_MINIMUM, first, 0, out=first)


@lowers(optimizers.ApplyMomentum)
def lower_momentum(b: FragmentBuilder, op: optimizers.ApplyMomentum) -> None:
    _optimize(b, "descend", "weight velocity rate gradient momentum", nesterov=op.use_nesterov)


@lowers(optimizers.Adam)
def lower_adam(b: FragmentBuilder, op: optimizers.Adam) -> None:
    inputs = "weight moment1 moment2 power1 power2 rate beta1 beta2 epsilon gradient"
    _optimize(b, "adam", inputs, nesterov=op.use_nesterov)


@lowers(optimizers.AdamWeightDecay)
def lower_adam_with_decay(b: FragmentBuilder, op: Operator) -> None:
    _optimize(b, "adam", "weight moment1 moment2 rate beta1 beta2 epsilon decay gradient")


def _optimize(b: FragmentBuilder, kernel: str, inputs: str, **settings: float) -> None:
    """`inputs` names the kernel's argument for each of the node's inputs."""
    views = {name: flat(b, index) for index, name in enumerate(inputs.split())}
    size = views["weight"].size
    tasks, per_task = b.split(size, 1, 4 * b.lanes)
    b.emit(kernel, tasks, size=size, per_task=per_task, **views, **settings)
    give(b, b.table(0))


@lowers(optimizers.Assign, optimizers.AssignAdd)
def lower_assignment(b: FragmentBuilder, op: Operator) -> None:
    target = b.input(0, None)
    value = b.dense(b.input(1, None)).reshaped(*target.shape)
    if isinstance(op, optimizers.Assign):
        copy(b, target, value)
    elif target.dtype in _ADDITIONS:
        compute(b, _ADDITIONS[target.dtype], target, value, out=target)
    else:
        raise NotNative
    give(b, b.table(0))


@lowers(optimizers.MovingAverage)
def lower_moving_average(b: FragmentBuilder, op: Operator) -> None:
    target = flat(b, 0)
    gap = compute(b, lib.OPERATION_SUBTRACT, flat(b, 1), target)
    compute(b, lib.OPERATION_MULTIPLY_ADD, gap, flat(b, 2), target, out=target)
    give(b, b.table(0))


@lowers(optimizers.Snapshot)
def lower_snapshot(b: FragmentBuilder, op: Operator) -> None:
    copy(b, b.output(), b.input(0, None))


def as_it_lies(b: FragmentBuilder, x: View) -> View:
    return b.dense(x.permuted(memory_order(x)))
