"""Reshapes, as views."""

from __future__ import annotations

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.views import give_view
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.ops.reshaping import Reshaping


@lowers(Reshaping)
def lower_reshape(b: FragmentBuilder, op: Reshaping) -> None:
    give_view(b, b.input(0, None))
