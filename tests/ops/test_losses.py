"""Losses against worked values, and their gradients against differences."""

import math

import numpy as np
import pytest
from helpers.gradients import assert_same_gradient, forward, pulled_back
from helpers.single_node import check, check_refused, floats, ints, normal, run, run_all, table

from ohai.errors import RunError, ShapeError
from ohai.ops import losses
from ohai.ops.attributes import Reduction

LOGITS = normal(4, 3) * 3
LABELS = ints([2, 0, 1, 2])
TARGETS = abs(normal(4, 3, seed=1)).clip(0, 1)
PROBABILITIES = 1 / (1 + np.exp(-normal(4, 3)))
LOG_P = np.log(floats([[0.5, 0.5], [0.25, 0.75]]))
LN2, LN3 = math.log(2), math.log(3)

VALUES = {
    "sparse": (
        losses.SparseSoftmaxCrossEntropyWithLogits(),
        [LOG_P + 9, ints([1, 0])],
        [1.5 * LN2],
    ),
    "exp would overflow": (
        losses.SparseSoftmaxCrossEntropyWithLogits(),
        [floats([[1e4, 0]]), ints([1])],
        [1e4],
    ),
    "dense": (
        losses.SoftmaxCrossEntropyWithLogits(),
        [LOG_P, floats([[0, 1], [0.5, 0.5]])],
        [[LN2], [2 * LN2 - LN3 / 2]],
    ),
    "masked class": (
        losses.SoftmaxCrossEntropyWithLogits(),
        [floats([[0, 0, -np.inf]]), floats([[1, 0, 0]])],
        [[LN2]],
    ),
    "sigmoid": (
        losses.SigmoidCrossEntropyWithLogits(),
        [floats([0, LN3, -200]), floats([1, 0, 1])],
        [LN2, 2 * LN2, 200],
    ),
    "binary, weighted mean": (
        losses.BinaryCrossEntropy(reduction=Reduction.MEAN),
        [floats([0.5, 0.75]), floats([1, 0]), floats([1, 2])],
        [2.5 * LN2],
    ),
    "binary, certain": (
        losses.BinaryCrossEntropy(reduction=Reduction.NONE),
        [floats([0, 0]), floats([0, 1])],
        [0, 12 * math.log(10)],
    ),
    "smooth L1": (losses.SmoothL1Loss(beta=2.0), [floats([1, -5]), floats([0, 0])], [0.25, 4]),
    "smooth L1 of beta 0": (losses.SmoothL1Loss(), [floats([0, -5]), floats([0, 0])], [0, 5]),
    "likelihood, sum": (losses.NLLLoss(), [LOG_P, ints([1, 0]), floats([3, 1])], 7 * LN2),
    "likelihood, mean": (
        losses.NLLLoss(reduction=Reduction.MEAN),
        [LOG_P, ints([1, 0]), floats([3, 1])],
        7 * LN2 / 4,
    ),
}


@table(("op", "inputs", "expected"), VALUES)
def test_values(op, inputs, expected):
    check(op, inputs, floats(expected))


def test_sparse_cross_entropy_gradient():
    op = losses.SparseSoftmaxCrossEntropyWithLogits()
    gradient = run(op.replace(is_grad=True), LOGITS, LABELS)
    assert_same_gradient(gradient, pulled_back(op, [LOGITS, LABELS], 0, 1.0))


def test_dense_cross_entropy_gradient():
    op, labels = losses.SoftmaxCrossEntropyWithLogits(), TARGETS / TARGETS.sum(1, keepdims=True)
    _, gradient = run_all(op, LOGITS, labels, outputs=2)
    assert_same_gradient(gradient, pulled_back(op, [LOGITS, labels], 0, np.ones(4)))


PAIRS = {
    "sigmoid": (losses.SigmoidCrossEntropyWithLogits(), losses.SigmoidCrossEntropyWithLogitsGrad()),
    "smooth L1": (losses.SmoothL1Loss(beta=1.5), losses.SmoothL1LossGrad(beta=1.5)),
}


@table(("op", "gradient"), PAIRS)
def test_elementwise_gradient(op, gradient):
    dy = normal(4, 3, seed=2)
    assert_same_gradient(
        run(gradient, LOGITS, TARGETS, dy), pulled_back(op, [LOGITS, TARGETS], 0, dy)
    )


@pytest.mark.parametrize("reduction", Reduction)
@pytest.mark.parametrize("weight", [[], [abs(LOGITS)]], ids=["plain", "weighted"])
def test_binary_cross_entropy_gradient(reduction, weight):
    op, inputs = losses.BinaryCrossEntropy(reduction=reduction), [PROBABILITIES, TARGETS, *weight]
    dy = normal(*forward(op, *inputs).shape)
    gradient = run(losses.BinaryCrossEntropyGrad(reduction=reduction), *inputs[:2], dy, *weight)
    assert_same_gradient(gradient, pulled_back(op, inputs, 0, dy))


@pytest.mark.parametrize("reduction", Reduction)
def test_likelihood_gradient(reduction):
    op, weight = losses.NLLLoss(reduction=reduction), floats([0.5, 2, 1])
    loss, total = run_all(op, LOGITS, LABELS, weight, outputs=2)
    dy = normal(*loss.shape)
    gradient = run(losses.NLLLossGrad(reduction=reduction), LOGITS, dy, LABELS, weight, total)
    assert_same_gradient(gradient, pulled_back(op, [LOGITS, LABELS, weight], 0, dy))


SPARSE = losses.SparseSoftmaxCrossEntropyWithLogits()
REFUSED = {
    "label too large": (SPARSE, [LOGITS, ints([0, 3, 0, 0])], RunError, "label 3 of sample 1"),
    "negative label": (SPARSE.replace(is_grad=True), [LOGITS, -LABELS], RunError, "label -2"),
    "likelihood's label": (losses.NLLLoss(), [LOGITS, LABELS + 1, normal(3)], RunError, "0 to 2"),
    "float labels": (SPARSE, [LOGITS, normal(4)], ShapeError, "must be integers"),
    "too few labels": (SPARSE, [LOGITS, ints([0])], ShapeError, "must hold 4 values"),
}


@table(("op", "inputs", "error", "message"), REFUSED)
def test_refused(op, inputs, error, message):
    check_refused(op, inputs, error, message)
