"""How a tensor's integers stand for real numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai.graph.types import Array


class Quantization(NamedTuple):
    """`real = (q - zero_point) * scale + offset`, per tensor or per index of `axis`.

    The arrays are 1-D and equally long; `offset` is None where it would be all zeros.
    """

    scale: Array  # float32
    zero_point: Array  # int32
    axis: int = 0
    bits: int = 8
    offset: Array | None = None

    @staticmethod
    def per_tensor(scale: float, zero_point: int = 0, bits: int = 8) -> Quantization:
        return Quantization(
            np.array([scale], np.float32), np.array([zero_point], np.int32), 0, bits
        )

    @property
    def per_channel(self) -> bool:
        return self.scale.size > 1

    def along_axis(self, parameter: Array, rank: int) -> Array:
        """One of the parameters, shaped to broadcast against a tensor of `rank`."""
        if not self.per_channel:
            return parameter.reshape(())
        return parameter.reshape((-1,) + (1,) * (rank - 1 - self.axis % rank))

    def dequantize(self, q: Array) -> Array:
        real = q.astype(np.float32)
        real -= self.along_axis(self.zero_point.astype(np.float32), q.ndim)
        real *= self.along_axis(self.scale, q.ndim)
        if self.offset is not None:
            real += self.along_axis(self.offset, q.ndim)
        return real
