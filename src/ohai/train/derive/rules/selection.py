"""Gradients of choices between elements."""

from __future__ import annotations

from ohai.errors import UnsupportedError
from ohai.graph import Operator, dtypes
from ohai.ops import selection
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(selection.Where, selection.Select)
def _choose(op: Operator, out: Results, condition: Term, *choices: Term) -> Gradients:
    if len(choices) != 2:
        raise UnsupportedError(f"{op.primitive} of {len(choices)} choices")
    chosen = out.dy * condition.cast(dtypes.BOOL).cast(out.dy.type.dtype)
    return None, chosen.sum_to(choices[0].shape), (out.dy - chosen).sum_to(choices[1].shape)


@gradient_of(selection.MaskedFill)
def _masked_fill(op: Operator, out: Results, x: Term, mask: Term, value: Term) -> Gradients:
    return out.dy * (1 - mask.cast(x.type.dtype))


@gradient_of(selection.Triangle)
def _triangle(op: Operator, out: Results, x: Term, *diagonal: Term) -> Gradients:
    return out.dy.apply(op, *diagonal)
