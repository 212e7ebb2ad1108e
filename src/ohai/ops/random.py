"""Random tensors. With a seed, every run gives the same values; without one, new values."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.graph import Array, Operand, Operator, TensorType, dtypes
from ohai.ops.registry import operator
from ohai.ops.shapes import requested_shape


def _generator(*seeds: float) -> np.random.Generator:
    # Seeds may be negative or fractional, which numpy's may not; their bits serve instead.
    entropy = np.array(seeds, np.float64).view(np.uint64).tolist()
    return np.random.default_rng(entropy if any(seeds) else None)


class RandomOfShape(Operator):
    kinds: ClassVar[str] = "iu"
    pure: ClassVar[bool] = False

    seed: int = 0
    seed2: int = 0

    def infer(self, shape: Operand) -> TensorType:
        return TensorType(dtypes.FLOAT32, requested_shape(shape))


@operator
class UniformReal(RandomOfShape):
    """Uniform in [0, 1)."""

    def reference(self, shape: Array) -> Array:
        return _generator(self.seed, self.seed2).random(Operand.of(shape).ints(), np.float32)


@operator
class RandomStandardNormal(RandomOfShape):
    def reference(self, shape: Array) -> Array:
        generator = _generator(self.seed, self.seed2)
        return generator.standard_normal(Operand.of(shape).ints(), np.float32)


@operator
class RandomNormal(Operator):
    """In the shape of its input, whose values do not matter."""

    kinds: ClassVar[str] = "biuf"
    pure: ClassVar[bool] = False

    seed: float = 0.0
    mean: float = 0.0
    scale: float = 0.0

    def infer(self, like: Operand) -> TensorType:
        return like if like.dtype.kind == "f" else like.with_dtype(dtypes.FLOAT32)

    def reference(self, like: Array) -> Array:
        values = _generator(self.seed).standard_normal(like.shape) * self.scale + self.mean
        return np.asarray(values, self.infer(Operand.of(like)).dtype)
