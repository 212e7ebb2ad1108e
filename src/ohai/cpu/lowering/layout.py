"""Transposes and their like, as views."""

from __future__ import annotations

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.views import give_view
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.ops.layout import Rearranging


@lowers(Rearranging)
def lower_rearrangement(b: FragmentBuilder, op: Rearranging) -> None:
    shape, permutation = op.arrangement(*b.operands)
    give_view(b, b.reshaped(b.input(0, None), shape).permuted(permutation))
