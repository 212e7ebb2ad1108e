"""Gradients of reshapes."""

from __future__ import annotations

from ohai.graph import Operator
from ohai.ops.reshaping import Reshaping
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(Reshaping)
def _reshape(op: Operator, out: Results, x: Term, *shape: Term) -> Gradients:
    return out.dy
