"""Multiply-add, and the widening of compact weights."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.elementwise import arranged
from ohai.cpu.lowering.shared.epilogue import activation
from ohai.cpu.lowering.unary import lower_cast
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import elementwise
from ohai.ops.fused import MultiplyAdd, Widen


@lowers(MultiplyAdd)
def lower_multiply_add(b: FragmentBuilder, op: MultiplyAdd) -> None:
    views = arranged(b, *map(b.input, range(3)))
    elementwise(b, lib.OPERATION_MULTIPLY_THEN_ADD, *views, then=activation(b.node.op))


@lowers(Widen)
def lower_widen(b: FragmentBuilder, op: Widen) -> None:
    lower_cast(b, op)
