"""Gradients of softmax and its logarithm."""

from __future__ import annotations

from ohai.ops.softmax import LogSoftmax, Softmax
from ohai.ops.unary import ExpFusion
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(Softmax)
def _softmax(op: Softmax, out: Results, x: Term) -> Gradients:
    return out.y * (out.dy - (out.dy * out.y).sum([op.resolved_axis(x.rank)]))


@gradient_of(LogSoftmax)
def _log_softmax(op: LogSoftmax, out: Results, x: Term) -> Gradients:
    return out.dy - out.y.apply(ExpFusion()) * out.dy.sum([op.resolved_axis(x.rank)])
