"""Gradients of dropout."""

from __future__ import annotations

from ohai.ops.dropout import Dropout, DropoutGrad
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(Dropout)
def _dropout(op: Dropout, out: Results, x: Term) -> Gradients:
    return out.dy.apply(DropoutGrad(keep_prob=op.keep_prob), out.values[1])
