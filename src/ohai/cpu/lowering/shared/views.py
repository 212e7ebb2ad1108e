"""Operators that only move data give a view, which costs nothing until something reads it."""

from __future__ import annotations

from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import RANK, copy
from ohai.cpu.steps.views import View


def give_view(b: FragmentBuilder, view: View, index: int = 0) -> None:
    """An output is `view` in the output's shape, by way of a copy if strides cannot say it."""
    reshaped = view.try_reshape(b.types[index].shape)
    if reshaped is not None and (reshaped.rank <= RANK or reshaped.is_dense):
        b.result(reshaped, index)  # Any view that is handed on can be copied in one step.
    else:
        copy(b, b.output(index).reshaped(*view.shape), view)
