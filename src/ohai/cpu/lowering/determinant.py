"""Determinants."""

from __future__ import annotations

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.graph import dtypes
from ohai.ops.determinant import Det


@lowers(Det)
def lower_determinant(b: FragmentBuilder, op: Det) -> None:
    x, out = b.dense(b.input(0)), b.output()
    side = x.shape[-1]
    tasks, per_task = b.split(out.size, side * side * (5 + side / 4))
    b.emit(
        "determinant",
        tasks,
        x=x,
        out=out,
        matrix=b.scratch((side, side), dtypes.FLOAT64),
        count=out.size,
        side=side,
        per_task=per_task,
    )
