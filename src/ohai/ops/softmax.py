"""Softmax and its logarithm, along one axis."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.registry import operator
from ohai.ops.shapes import resolve_axis
from ohai.support.text import dims


def softmax(x: Array, axis: int) -> Array:
    weights: Array = np.exp(_shifted(x, axis))
    weights /= weights.sum(axis, keepdims=True)
    return weights


def log_softmax(x: Array, axis: int) -> Array:
    shifted = _shifted(x, axis)
    shifted -= np.log(np.exp(shifted).sum(axis, keepdims=True))
    return shifted


def _shifted(x: Array, axis: int) -> Array:
    """Less its maximum, so that exp cannot overflow."""
    return np.asarray(x - x.max(axis, keepdims=True, initial=-np.inf))


@operator
class Softmax(Operator):
    kinds: ClassVar[str] = "f"
    flops_per_result: ClassVar[int] = 1

    axis: tuple[int, ...] = ()  # The schema stores a list; valid files hold one entry.

    def resolved_axis(self, rank: int) -> int:
        if len(self.axis) != 1:
            raise BadAttribute(f"axis {dims(self.axis)} must name one dimension")
        return resolve_axis(self.axis[0], rank)

    def infer(self, x: Operand) -> TensorType:
        self.resolved_axis(x.rank)
        return x

    def reference(self, x: Array) -> Array:
        return softmax(x, self.axis[0])


@operator
class LogSoftmax(Operator):
    kinds: ClassVar[str] = "f"
    flops_per_result: ClassVar[int] = 1

    axis: int = 0

    def resolved_axis(self, rank: int) -> int:
        return resolve_axis(self.axis, rank)

    def infer(self, x: Operand) -> TensorType:
        self.resolved_axis(x.rank)
        return x

    def reference(self, x: Array) -> Array:
        return log_softmax(x, self.axis)
