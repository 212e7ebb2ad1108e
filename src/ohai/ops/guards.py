"""Checks that stop a training step before it writes anything. No file holds one."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import RunError
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.optimizers import DUMMY
from ohai.support.text import dims

LARGEST_FLOAT = float(np.finfo(np.float32).max)


class OutOfBounds(RunError):
    """`reason` is the message without the node in front, which is not one of the file's."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class RequireWithin(Operator):
    """Fails unless all of x is from `low` to `high`, which NaN is not.

    If x is a matrix product, its two factors may follow. Then their largest magnitudes, multiplied,
    must be within the bounds too, and a kernel may check only that.
    """

    kinds: ClassVar[str] = "f"
    pure: ClassVar[bool] = False
    always_runs: ClassVar[bool] = True

    subject: str
    advice: str
    low: float = -LARGEST_FLOAT
    high: float = LARGEST_FLOAT

    def infer(self, x: Operand, *factors: Operand) -> TensorType:
        return DUMMY

    def reference(self, x: Array, *factors: Array) -> Array:
        outside = ~((x >= self.low) & (x <= self.high))
        if outside.any():
            index = np.unravel_index(outside.argmax(), x.shape)
            place = dims([int(position) for position in index])
            raise OutOfBounds(f"{self.subject} holds {x[index]:g} at {place}; {self.advice}")
        if factors:
            first, second = (float(np.abs(factor).max(initial=0)) for factor in factors)
            if not first * second <= self.high:
                raise OutOfBounds(f"{self.subject} reaches {first * second:g}; {self.advice}")
        return np.zeros(DUMMY.shape, DUMMY.dtype)
