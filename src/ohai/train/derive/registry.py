"""Finds the gradient rule for an operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from ohai.graph import Operator
from ohai.ops.generation import ZerosLike
from ohai.train.derive.terms import Term


class Results(NamedTuple):
    """A node's outputs, and the gradient that reached each, if any did."""

    values: Sequence[Term]
    gradients: Sequence[Term | None]

    @property
    def y(self) -> Term:
        return self.values[0]

    @property
    def dy(self) -> Term:
        return self.gradient(0)

    def gradient(self, index: int) -> Term:
        return self.gradients[index] or self.values[index].apply(ZerosLike())


# One for each input, of that input's size. None, or a list that ends early, means there is none.
Gradients = Term | Sequence[Term | None]
Rule = Callable[..., Gradients]
_Rule = TypeVar("_Rule", bound=Rule)

_RULES: dict[type, Rule] = {}


def gradient_of(*classes: type[Operator]) -> Callable[[_Rule], _Rule]:
    """Registers `rule(op, results, *inputs)` for these operators and their subclasses.

    A rule gives every gradient that it can: those that nothing needs are pruned. It may ignore a
    fused activation, and raises UnsupportedError for a form of the operator that has no gradient.
    """

    def register(rule: _Rule) -> _Rule:
        _RULES.update(dict.fromkeys(classes, rule))
        return rule

    return register


def rule_for(op: Operator) -> Rule | None:
    return next((_RULES[cls] for cls in type(op).__mro__ if cls in _RULES), None)
