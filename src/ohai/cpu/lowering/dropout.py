"""Dropout and its gradient."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.formulas import compute, flat, flat_output, give
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.graph import Operator
from ohai.ops.dropout import Dropout, DropoutGrad, TrainingDropout


@lowers(Dropout)
def lower_idle_dropout(b: FragmentBuilder, op: Operator) -> None:
    x = b.input(0)
    give(b, x, b.table(1).broadcast(x.shape))


@lowers(TrainingDropout)
def lower_dropout(b: FragmentBuilder, op: TrainingDropout) -> None:
    x = flat(b, 0)
    tasks, per_task = b.split(x.size, 1, b.lanes)
    b.emit(
        "dropout",
        tasks,
        x=x,
        key=flat(b, 1),
        out=flat_output(b, over=x),
        mask=flat_output(b, 1) if len(b.types) > 1 else b.temporary(x.shape),
        size=x.size,
        per_task=per_task,
        stream=op.stream,
        probability=op.keep_prob,
        scale=op.scale(),
    )


@lowers(DropoutGrad)
def lower_dropout_gradient(b: FragmentBuilder, op: DropoutGrad) -> None:
    dy = flat(b, 0)
    out = compute(b, lib.OPERATION_MULTIPLY, dy, flat(b, 1), out=flat_output(b, over=dy))
    compute(b, lib.OPERATION_MULTIPLY, out, op.scale(), out=out)
