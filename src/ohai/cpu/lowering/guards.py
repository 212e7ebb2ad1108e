"""Checks ahead of the steps that write variables."""

from __future__ import annotations

from ohai.cpu.lowering.optimizers import as_it_lies
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.formulas import give
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.ops.guards import RequireWithin


@lowers(RequireWithin)
def lower_bounds_check(b: FragmentBuilder, op: RequireWithin) -> None:
    x, *factors = map(b.input, range(len(b.inputs)))
    factor = None
    # A dense layer's gradient is far larger than its factors, and reading it would be felt.
    if factors and factors[0].size + factors[1].size < x.size:
        x, factor = factors[0], as_it_lies(b, factors[1])
    x = as_it_lies(b, x)
    tasks, per_task = b.split(x.size, 0.1, 4 * b.lanes)
    b.emit(
        "within",
        tasks,
        x=x,
        factor=factor,
        size=x.size,
        factor_size=factor.size if factor else 0,
        per_task=per_task,
        low=op.low,
        high=op.high,
    )
    give(b, b.table(0))
