"""Concatenation and stacking."""

from __future__ import annotations

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.planning.homes import parts
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import copy
from ohai.ops.joining import Concat, Stack


@lowers(Concat, Stack)
def lower_join(b: FragmentBuilder, op: Concat | Stack) -> None:
    for part, source in zip(parts(op, b.output(strided=True), b.operands), b.inputs, strict=True):
        copy(b, part, source)
