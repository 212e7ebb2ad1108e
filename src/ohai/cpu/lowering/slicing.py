"""Slices, as views."""

from __future__ import annotations

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.views import give_view
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.ops.slicing import Slicing


@lowers(Slicing)
def lower_slice(b: FragmentBuilder, op: Slicing) -> None:
    for index, region in enumerate(op.regions(*b.operands)[: len(b.types)]):
        view = b.input(0, None)
        for axis, indices in enumerate(region):
            view = view.along(axis, indices)
        if view.size:
            give_view(b, view, index)
