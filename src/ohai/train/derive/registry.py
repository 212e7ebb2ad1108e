"""Finds the gradient rule for an operator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ohai.graph.rules import Rules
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

# `rule(op, results, *inputs)` gives every gradient that it can: those that nothing needs are
# pruned. It may ignore a fused activation, and raises UnsupportedError for a form of the operator
# that has no gradient.
RULES: Rules[Callable[..., Gradients]] = Rules()
gradient_of = RULES.register
