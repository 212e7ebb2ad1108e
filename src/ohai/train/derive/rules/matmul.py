"""Gradients of matrix products."""

from __future__ import annotations

from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(MatMulFusion)
def _matmul(op: MatMulFusion, out: Results, a: Term, b: Term, *bias: Term) -> Gradients:
    dbias = [out.dy.sum_to(term.shape) for term in bias]
    flip_a, flip_b = op.transpose_a, op.transpose_b or b.rank == 1
    dy = out.dy.reshape((*out.y.shape, 1)) if flip_b and not op.transpose_b else out.dy
    a, b = (term.reshape((1, *term.shape)) if term.rank == 1 else term for term in (a, b))
    if a.rank > 2 and b.rank == 2 and not flip_a:  # One tall product also sums over the batch.
        a, dy = a.rows(b.shape[flip_b]), dy.rows(dy.shape[-1])
    da = b.matmul(dy, flip_b, True) if flip_a else dy.matmul(b, False, not flip_b)
    db = dy.matmul(a, True, flip_a) if flip_b else a.matmul(dy, not flip_a, False)
    return [da.sum_to(a.shape), db.sum_to(b.shape), *dbias]


@gradient_of(FullConnection)
def _dense(op: FullConnection, out: Results, x: Term, w: Term, *bias: Term) -> Gradients:
    columns, depth = w.shape
    dy = out.dy.rows(columns)
    return dy.matmul(w), dy.matmul(x.rows(depth), transpose_a=True), dy.sum_to((columns,))
