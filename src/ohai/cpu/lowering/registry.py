"""Finds the rule for an operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.graph.rules import Rules
from ohai.ops.fused import Fused

# A rule raises NotNative for a form that it does not take. The rule for the core of a `Fused`
# operator also does the rest of it: see `Epilogue`.
RULES: Rules[Callable[[FragmentBuilder, Any], None]] = Rules()
lowers = RULES.register


def lower(builder: FragmentBuilder) -> None:
    op = builder.node.op
    if isinstance(op, Fused):
        op = op.core
    rule = RULES.first_for(type(op))
    if rule is None:
        raise NotNative
    rule(builder, op)
