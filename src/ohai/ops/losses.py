"""Loss functions and their gradients."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute, RunError
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.activation import sigmoid
from ohai.ops.attributes import Reduction
from ohai.ops.registry import operator
from ohai.ops.shapes import (
    require_integers,
    require_rank,
    require_same_dtype,
    require_size,
)
from ohai.ops.softmax import log_softmax, softmax

# Keeps the binary cross-entropy finite at probabilities of 0 and 1.
TINY = 1e-12


def require_alike(first: TensorType, **others: TensorType | None) -> None:
    """The type and size of `first`, in any shape: converters disagree on unit dimensions."""
    for role, other in others.items():
        if other is not None:
            require_same_dtype(first, other)
            require_size(other, first.size, role)


def _require_classes(scores: TensorType, labels: TensorType) -> None:
    require_rank(scores, 2, "the scores")
    require_integers(labels, "the labels")
    require_size(labels, scores.shape[0], "the labels")


def _at_labels(scores: Array, labels: Array) -> tuple[Array, Array]:
    """The index of each row's labelled score."""
    rows, classes = scores.shape
    labels = labels.ravel()
    outside = np.flatnonzero((labels < 0) | (labels >= classes))
    if outside.size:
        row = outside[0]
        raise RunError(f"label {labels[row]} of sample {row} is outside 0 to {classes - 1}")
    return np.arange(rows), labels


class _Loss(Operator):
    kinds: ClassVar[str] = "f"


class _ReducedLoss(_Loss):
    reduction: Reduction = Reduction.REDUCTION_SUM

    @property
    def is_reduced(self) -> bool:
        if self.reduction not in tuple(Reduction):
            raise BadAttribute(f"reduction {self.reduction} is not sum, mean or none")
        return self.reduction != Reduction.NONE

    def _reduce(self, losses: Array, count: Array | int) -> Array:
        return self._averaged(np.asarray(losses.sum()), count) if self.is_reduced else losses

    def _averaged(self, x: Array, count: Array | int) -> Array:
        return x / count if self.reduction == Reduction.MEAN else x


@operator
class SoftmaxCrossEntropyWithLogits(_Loss):
    """Each row's loss against a distribution, and that loss's gradient."""

    def infer(self, logits: Operand, labels: Operand) -> list[TensorType]:
        require_rank(logits, 2, "the logits")
        require_alike(logits, labels=labels)
        return [logits.with_shape((logits.shape[0], 1)), logits]

    def reference(self, logits: Array, labels: Array) -> list[Array]:
        labels = labels.reshape(logits.shape)
        log_p = log_softmax(logits, 1)
        # A masked class has the logit -inf and the label 0, and must add nothing.
        losses = np.where(labels == 0, 0, -labels * log_p)
        return [losses.sum(1, keepdims=True), np.exp(log_p) - labels]


@operator
class SparseSoftmaxCrossEntropyWithLogits(_Loss):
    """The mean loss against class numbers or, with `is_grad`, its gradient."""

    is_grad: bool = False

    def infer(self, logits: Operand, labels: Operand) -> TensorType:
        _require_classes(logits, labels)
        return logits if self.is_grad else logits.with_shape((1,))

    def reference(self, logits: Array, labels: Array) -> Array:
        labelled = _at_labels(logits, labels)
        if not self.is_grad:
            return np.reshape(-log_softmax(logits, 1)[labelled].sum() / len(logits), 1)
        gradient = softmax(logits, 1)
        gradient[labelled] -= 1
        gradient /= len(logits)
        return gradient


@operator
class SigmoidCrossEntropyWithLogits(_Loss):
    def infer(self, x: Operand, target: Operand) -> TensorType:
        require_alike(x, target=target)
        return x

    def reference(self, x: Array, target: Array) -> Array:
        softplus = np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
        return np.asarray(softplus - x * target.reshape(x.shape))


@operator
class SigmoidCrossEntropyWithLogitsGrad(_Loss):
    def infer(self, x: Operand, target: Operand, dy: Operand) -> TensorType:
        require_alike(x, target=target, dy=dy)
        return x

    def reference(self, x: Array, target: Array, dy: Array) -> Array:
        return np.asarray((sigmoid(x) - target.reshape(x.shape)) * dy.reshape(x.shape))


@operator
class BinaryCrossEntropy(_ReducedLoss):
    def infer(self, p: Operand, target: Operand, weight: Operand | None = None) -> TensorType:
        require_alike(p, target=target, weight=weight)
        return p.with_shape((1,)) if self.is_reduced else p

    def reference(self, p: Array, target: Array, weight: Array | None = None) -> Array:
        target = target.reshape(p.shape)
        losses = -(target * np.log(p + TINY) + (1 - target) * np.log(1 - p + TINY))
        if weight is not None:
            losses = losses * weight.reshape(p.shape)
        return np.reshape(self._reduce(losses, p.size), 1 if self.is_reduced else p.shape)


@operator
class BinaryCrossEntropyGrad(_ReducedLoss):
    reduction: Reduction = Reduction.MEAN

    def infer(
        self, p: Operand, target: Operand, dy: Operand, weight: Operand | None = None
    ) -> TensorType:
        require_alike(p, target=target, weight=weight)
        require_same_dtype(p, dy)
        require_size(dy, 1 if self.is_reduced else p.size, "dy")
        return p

    def reference(self, p: Array, target: Array, dy: Array, weight: Array | None = None) -> Array:
        dy = dy.reshape(() if self.is_reduced else p.shape)
        gradient = (p - target.reshape(p.shape)) / np.maximum(p * (1 - p), TINY) * dy
        if weight is not None:
            gradient = gradient * weight.reshape(p.shape)
        return self._averaged(gradient, p.size)


class _SmoothL1(_Loss):
    beta: float = 0.0

    def _check_beta(self) -> None:
        if not self.beta >= 0:
            raise BadAttribute(f"beta must not be negative, and is {self.beta}")


@operator
class SmoothL1Loss(_SmoothL1):
    def infer(self, x: Operand, target: Operand) -> TensorType:
        self._check_beta()
        require_alike(x, target=target)
        return x

    def reference(self, x: Array, target: Array) -> Array:
        distance = np.abs(x - target.reshape(x.shape))
        near = distance * distance / (2 * self.beta)
        return np.asarray(np.where(distance < self.beta, near, distance - self.beta / 2))


@operator
class SmoothL1LossGrad(_SmoothL1):
    def infer(self, x: Operand, target: Operand, dy: Operand) -> TensorType:
        self._check_beta()
        require_alike(x, target=target, dy=dy)
        return x

    def reference(self, x: Array, target: Array, dy: Array) -> Array:
        error = x - target.reshape(x.shape)
        slope = np.where(np.abs(error) < self.beta, error / self.beta, np.sign(error))
        return np.asarray(slope * dy.reshape(x.shape))


class _NegativeLogLikelihood(_ReducedLoss):
    def _check(self, log_p: Operand, labels: Operand, weight: Operand) -> None:
        _require_classes(log_p, labels)
        require_same_dtype(log_p, weight)
        require_size(weight, log_p.shape[1], "the class weights")


@operator
class NLLLoss(_NegativeLogLikelihood):
    """The loss, and the total weight of the labels, which a mean divides by."""

    def infer(self, log_p: Operand, labels: Operand, weight: Operand) -> list[TensorType]:
        self._check(log_p, labels, weight)
        return [log_p.with_shape(() if self.is_reduced else log_p.shape[:1]), log_p.with_shape(())]

    def reference(self, log_p: Array, labels: Array, weight: Array) -> list[Array]:
        rows, classes = _at_labels(log_p, labels)
        weights = weight.ravel()[classes]
        total = np.asarray(weights.sum())
        return [self._reduce(-weights * log_p[rows, classes], total), total]


@operator
class NLLLossGrad(_NegativeLogLikelihood):
    def infer(
        self, log_p: Operand, dy: Operand, labels: Operand, weight: Operand, total: Operand
    ) -> TensorType:
        self._check(log_p, labels, weight)
        require_same_dtype(log_p, dy, total)
        require_size(dy, 1 if self.is_reduced else log_p.shape[0], "dy")
        require_size(total, 1, "the total weight")
        return log_p

    def reference(
        self, log_p: Array, dy: Array, labels: Array, weight: Array, total: Array
    ) -> Array:
        rows, classes = _at_labels(log_p, labels)
        gradient = np.zeros_like(log_p)
        gradient[rows, classes] = -weight.ravel()[classes] * dy.ravel()
        return self._averaged(gradient, total.reshape(()))
