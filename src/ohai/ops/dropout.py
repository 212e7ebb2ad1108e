"""Dropout, which does nothing outside a training step, and its gradient."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import BadAttribute
from ohai.graph import Array, Operand, Operator, TensorType
from ohai.ops.losses import require_alike
from ohai.ops.registry import operator
from ohai.ops.shapes import require_size


class _Dropping(Operator):
    kinds: ClassVar[str] = "f"

    keep_prob: float = 0.5

    def scale(self) -> float:
        """What a kept element is multiplied by, so that the mean stays the same."""
        if not 0 <= self.keep_prob <= 1:
            raise BadAttribute(f"keep_prob must be between 0 and 1, not {self.keep_prob}")
        return 1 / self.keep_prob if self.keep_prob else 0.0


@operator
class Dropout(_Dropping):
    """Gives the result, and a mask that is 1 where an element was kept."""

    def infer(self, x: Operand) -> list[TensorType]:
        self.scale()
        return [x, x]

    def reference(self, x: Array) -> list[Array]:
        return [x, np.ones_like(x)]


class TrainingDropout(_Dropping):
    """What a Dropout node does in a training step.

    The mask is a hash of `stream`, of each position and of the bits of `key`, which is two floats.
    """

    primitive: ClassVar[str] = "Dropout"

    stream: int = 0  # Tells apart the nodes that share a key.

    def infer(self, x: Operand, key: Operand) -> list[TensorType]:
        self.scale()
        require_size(key, 2, "the key")
        return [x, x]

    def reference(self, x: Array, key: Array) -> list[Array]:
        seed, step = key.astype(np.float32).reshape(2, 1).view(np.uint32)
        seed = _scrambled(_scrambled(seed) + np.uint32(self.stream))
        positions = np.arange(x.size, dtype=np.uint32)
        draws = _scrambled(_scrambled(positions ^ seed) + _scrambled(step ^ seed)) >> 2
        mask = (draws < int(self.keep_prob * 2**30)).astype(x.dtype).reshape(x.shape)
        return [x * mask * self.scale(), mask]


def _scrambled(x: Array) -> Array:
    """MurmurHash3's finaliser, on uint32."""
    x = (x ^ x >> 16) * np.uint32(0x85EBCA6B)
    x = (x ^ x >> 13) * np.uint32(0xC2B2AE35)
    return np.asarray(x ^ x >> 16)


@operator
class DropoutGrad(_Dropping):
    keep_prob: float = 0.0

    def infer(self, dy: Operand, mask: Operand) -> TensorType:
        self.scale()
        require_alike(dy, mask=mask)
        return dy

    def reference(self, dy: Array, mask: Array) -> Array:
        return np.asarray(dy * mask.reshape(dy.shape) * self.scale())
