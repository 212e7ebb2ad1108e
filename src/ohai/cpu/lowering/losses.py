"""Losses and their gradients. None overwrites an input: a bad label is explained from those."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.indexing import index_input
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.formulas import compute, flat, flat_output, give
from ohai.cpu.lowering.softmax import softmax_rows
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Function, copy
from ohai.cpu.steps.views import View
from ohai.graph import Operator, dtypes
from ohai.ops import losses
from ohai.ops.attributes import Reduction

_LOGARITHM = Function(lib.FUNCTION_LOG)
_NEGATE = Function(lib.FUNCTION_NEG)


@lowers(losses.SparseSoftmaxCrossEntropyWithLogits)
def lower_sparse_cross_entropy(
    b: FragmentBuilder, op: losses.SparseSoftmaxCrossEntropyWithLogits
) -> None:
    logits, labels, out = b.dense(b.input(0)), index_input(b, 1), b.output()
    rows = logits.shape[0]
    if op.is_grad:
        softmax_rows(b, out, logits)
        _at_labels(b, out, labels, b.table(-1).broadcast((rows,)), adds=True)
        compute(b, lib.OPERATION_MULTIPLY, out, 1 / rows, out=out)
    else:
        log_p = b.temporary(logits.shape)
        softmax_rows(b, log_p, logits, logarithm=True)
        reduce(b, out, _labelled(b, log_p, labels), (0,), lib.REDUCTION_SUM, -1 / rows)


@lowers(losses.SoftmaxCrossEntropyWithLogits)
def lower_cross_entropy(b: FragmentBuilder, op: Operator) -> None:
    logits = b.dense(b.input(0))
    labels, log_p = flat(b, 1).reshaped(*logits.shape), b.temporary(logits.shape)
    softmax_rows(b, log_p, logits, logarithm=True)
    is_absent = compute(b, lib.OPERATION_EQUAL, labels, 0, dtype=dtypes.BOOL)
    terms = compute(b, lib.OPERATION_SELECT, is_absent, 0, log_p)  # A masked class has -inf.
    compute(b, lib.OPERATION_MULTIPLY, terms, labels, out=terms)
    reduce(b, b.output(), terms, (1,), lib.REDUCTION_SUM, -1)
    if len(b.types) > 1:
        p = compute(b, lib.OPERATION_APPLY, log_p, then=Function(lib.FUNCTION_EXP), out=log_p)
        compute(b, lib.OPERATION_SUBTRACT, p, labels, out=b.output(1))


@lowers(losses.NLLLoss)
def lower_likelihood(b: FragmentBuilder, op: losses.NLLLoss) -> None:
    log_p, labels = b.dense(b.input(0)), index_input(b, 1)
    weights = _labelled(b, flat(b, 2).broadcast(log_p.shape), labels)
    loss = compute(b, lib.OPERATION_MULTIPLY, _labelled(b, log_p, labels), weights, then=_NEGATE)
    total = _sum(b, weights)
    give(b, _averaged(b, op.reduction, _sum(b, loss), total) if op.is_reduced else loss, total)


@lowers(losses.NLLLossGrad)
def lower_likelihood_gradient(b: FragmentBuilder, op: losses.NLLLossGrad) -> None:
    labels, out = index_input(b, 2), b.output()
    weights = _labelled(b, flat(b, 3).broadcast(out.shape), labels)
    slopes = compute(b, lib.OPERATION_MULTIPLY, weights, flat(b, 1), then=_NEGATE)
    copy(b, out, b.table(0))
    _at_labels(b, out, labels, slopes, adds=True)
    _averaged(b, op.reduction, out, flat(b, 4))


@lowers(losses.SigmoidCrossEntropyWithLogits)
def lower_sigmoid_cross_entropy(b: FragmentBuilder, op: Operator) -> None:
    x = flat(b, 0)
    softplus = compute(b, lib.OPERATION_APPLY, x, then=Function(lib.FUNCTION_SOFTPLUS))
    out = compute(b, lib.OPERATION_MULTIPLY, x, flat(b, 1), out=flat_output(b))
    compute(b, lib.OPERATION_SUBTRACT, softplus, out, out=out)


@lowers(losses.SigmoidCrossEntropyWithLogitsGrad)
def lower_sigmoid_cross_entropy_gradient(b: FragmentBuilder, op: Operator) -> None:
    out = flat_output(b)
    compute(b, lib.OPERATION_APPLY, flat(b, 0), then=Function(lib.FUNCTION_SIGMOID), out=out)
    compute(b, lib.OPERATION_SUBTRACT, out, flat(b, 1), out=out)
    compute(b, lib.OPERATION_MULTIPLY, out, flat(b, 2), out=out)


@lowers(losses.BinaryCrossEntropy)
def lower_binary_cross_entropy(b: FragmentBuilder, op: losses.BinaryCrossEntropy) -> None:
    p, target = flat(b, 0), flat(b, 1)
    q, other = (compute(b, lib.OPERATION_SUBTRACT, 1, x) for x in (p, target))
    log_p, log_q = (compute(b, lib.OPERATION_ADD, x, losses.TINY, then=_LOGARITHM) for x in (p, q))
    loss = compute(b, lib.OPERATION_MULTIPLY, other, log_q)
    compute(b, lib.OPERATION_MULTIPLY_ADD, target, log_p, loss, then=_NEGATE, out=loss)
    if weight := b.vector(2):
        compute(b, lib.OPERATION_MULTIPLY, loss, weight, out=loss)
    give(b, _averaged(b, op.reduction, _sum(b, loss), p.size) if op.is_reduced else loss)


@lowers(losses.BinaryCrossEntropyGrad)
def lower_binary_cross_entropy_gradient(
    b: FragmentBuilder, op: losses.BinaryCrossEntropyGrad
) -> None:
    p, out = flat(b, 0), flat_output(b)
    floor = Function(lib.FUNCTION_CLAMP, low=losses.TINY)
    spread = compute(b, lib.OPERATION_SIGMOID_GRADIENT, 1, p, then=floor)
    compute(b, lib.OPERATION_SUBTRACT, p, flat(b, 1), out=out)
    compute(b, lib.OPERATION_DIVIDE, out, spread, out=out)
    for index in range(2, len(b.inputs)):  # dy, and any weight.
        compute(b, lib.OPERATION_MULTIPLY, out, flat(b, index), out=out)
    _averaged(b, op.reduction, out, p.size)


@lowers(losses.SmoothL1Loss, losses.SmoothL1LossGrad)
def lower_smooth_l1(b: FragmentBuilder, op: losses.SmoothL1Loss | losses.SmoothL1LossGrad) -> None:
    if not op.beta:
        raise NotNative
    error = compute(b, lib.OPERATION_SUBTRACT, flat(b, 0), flat(b, 1))
    unit = Function(lib.FUNCTION_CLAMP, -1, 1)
    slope = compute(b, lib.OPERATION_DIVIDE, error, op.beta, then=unit)
    if isinstance(op, losses.SmoothL1LossGrad):
        factor = flat(b, 2)
    else:
        factor = compute(b, lib.OPERATION_MULTIPLY_ADD, slope, -op.beta / 2, error)
    compute(b, lib.OPERATION_MULTIPLY, slope, factor, out=flat_output(b))


def _sum(b: FragmentBuilder, values: View) -> View:
    total = b.temporary((1,))
    reduce(b, total, values, (0,), lib.REDUCTION_SUM)
    return total


def _averaged(b: FragmentBuilder, reduction: Reduction, x: View, count: View | float) -> View:
    """In place."""
    return compute(b, lib.OPERATION_DIVIDE, x, count, out=x) if reduction == Reduction.MEAN else x


def _labelled(b: FragmentBuilder, scores: View, labels: View) -> View:
    values = b.temporary(scores.shape[:1])
    _at_labels(b, scores, labels, values, adds=False)
    return values


def _at_labels(b: FragmentBuilder, scores: View, labels: View, values: View, adds: bool) -> None:
    b.emit(
        "at_labels",
        1,
        labels=labels,
        scores=scores,
        values=values,
        rows=scores.shape[0],
        classes=scores.shape[1],
        score_stride=scores.strides[0],
        value_stride=values.strides[0],
        wide=labels.dtype == dtypes.INT64,
        adds=adds,
    )
