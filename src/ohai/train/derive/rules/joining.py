"""Gradients of concatenation and stacking."""

from __future__ import annotations

import itertools

from ohai.ops import slicing
from ohai.ops.joining import Concat, Stack
from ohai.ops.shapes import resolve_axis
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(Concat, Stack)
def _join(op: Concat | Stack, out: Results, *parts: Term) -> Gradients:
    if len(parts) == 1:
        return out.dy
    axis, builder = resolve_axis(op.axis, out.y.rank), out.dy.builder
    sizes = [1 if isinstance(op, Stack) else part.shape[axis] for part in parts]
    written = tuple(size if isinstance(size, int) else -1 for size in sizes)
    if written.count(-1) <= 1:
        split = slicing.Split(output_num=len(parts), size_splits=written, axis=axis)
        return builder.apply_many(split, [out.dy], len(parts))
    starts = itertools.accumulate(sizes[:-1], initial=0)
    return [
        out.dy.crop([start if at == axis else 0 for at in range(part.rank)], part.shape)
        for start, part in zip(starts, parts, strict=True)
    ]
