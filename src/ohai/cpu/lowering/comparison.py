"""Comparisons and logic."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.elementwise import arranged, combine
from ohai.cpu.lowering.shared.epilogue import activation
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import elementwise
from ohai.graph import Operator, dtypes
from ohai.ops import comparison

_COMPARISONS: dict[type[Operator], str] = {
    comparison.Equal: "EQUAL",
    comparison.NotEqual: "NOT_EQUAL",
    comparison.Less: "LESS",
    comparison.LessEqual: "LESS_EQUAL",
}
_MIRRORED: dict[type[Operator], str] = {
    comparison.Greater: "LESS",
    comparison.GreaterEqual: "LESS_EQUAL",
}


@lowers(*_COMPARISONS, *_MIRRORED)
def lower_comparison(b: FragmentBuilder, op: Operator) -> None:
    x, y = b.input(0, None), b.input(1, None)
    if type(op) in _MIRRORED:
        combine(b, _MIRRORED[type(op)], *arranged(b, y, x), then=activation(b.node.op))
    else:
        combine(b, _COMPARISONS[type(op)], *arranged(b, x, y), then=activation(b.node.op))


@lowers(comparison.LogicalAnd, comparison.LogicalOr)
def lower_logic(b: FragmentBuilder, op: Operator) -> None:
    operation = lib.OPERATION_AND if isinstance(op, comparison.LogicalAnd) else lib.OPERATION_OR
    elementwise(b, operation, *arranged(b, b.input(0, dtypes.BOOL), b.input(1, dtypes.BOOL)))
