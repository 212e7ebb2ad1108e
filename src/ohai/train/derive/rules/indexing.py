"""Gradients of the operators that read elements by position."""

from __future__ import annotations

from ohai.graph import Operator, dtypes
from ohai.ops.indexing import Gather, ReverseSequence
from ohai.ops.scatter import UnsortedSegmentSum
from ohai.ops.shapes import resolve_axis
from ohai.train.derive.lengths import product
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(ReverseSequence)
def _reverse_sequences(op: ReverseSequence, out: Results, x: Term, lengths: Term) -> Gradients:
    return out.dy.apply(op, lengths)


@gradient_of(Gather)
def _gather(op: Operator, out: Results, x: Term, indices: Term, *given: Term) -> Gradients:
    axis = resolve_axis(given[0].type.one_int() if given else 0, x.rank)
    outer, inner = product(x.shape[:axis]), product(x.shape[axis + 1 :])
    # Named, so that it can grow with an embedding table.
    count = x.builder.ints([x.shape[axis]], f"rows.{x.value.name}" if axis == 0 else "")
    ids = indices.cast(dtypes.INT32).reshape((indices.size,))
    ids = ids + (ids < 0) * count
    if axis == 0:
        return out.dy.reshape((ids.size, *x.shape[1:])).apply(UnsortedSegmentSum(), ids, count)
    rows = out.dy.reshape((outer, ids.size, inner)).transpose((1, 0, 2))
    return rows.apply(UnsortedSegmentSum(), ids, count).transpose((1, 0, 2))
