"""Finds the rule for an operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.graph import Operator
from ohai.ops.fused import Fused

Rule = Callable[[FragmentBuilder, Any], None]
_Rule = TypeVar("_Rule", bound=Rule)

_RULES: dict[type[Operator], Rule] = {}


def lowers(*classes: type[Operator]) -> Callable[[_Rule], _Rule]:
    """Decorator for a function `(builder, op)` that lowers these operators and their subclasses.

    It raises NotNative for a form that it does not take. The rule for the core of a `Fused`
    operator also does the rest of it: see `Epilogue`.
    """

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(classes, rule))
        return rule

    return register


def has_rule(cls: type[Operator]) -> bool:
    return any(base in _RULES for base in cls.__mro__)


def lower(builder: FragmentBuilder) -> None:
    op = builder.node.op
    if isinstance(op, Fused):
        op = op.core
    for cls in type(op).__mro__:
        if cls in _RULES:
            return _RULES[cls](builder, op)
    raise NotNative
