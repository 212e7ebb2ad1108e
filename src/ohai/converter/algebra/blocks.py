"""Matrices that the source quantises in blocks, and that stay so."""

from __future__ import annotations

import hashlib

import numpy as np

from ohai.converter.algebra.arithmetic import matmul
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.movement import cut
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import ShapeError
from ohai.format import blocks
from ohai.graph import Array, Value, dtypes


class BlockMatrix:
    """`(levels - zeros) * scales`, where those two have a column for each `size` of `levels`."""

    def __init__(
        self,
        builder: GraphBuilder,
        name: str,
        levels: Array,
        scales: Array,
        zeros: Array,
        size: int,
    ) -> None:
        self._builder = builder
        self._height, self._length = levels.shape
        size = min(size, self._length + -self._length % 16)
        self._width = self._length + -self._length % size
        bits = 4 if int(levels.max()) - int(levels.min()) < 16 else 8
        if levels.min() < 0 or levels.max() >= 1 << bits:
            levels, zeros = (levels - levels.min()).view(np.uint8), zeros - float(levels.min())
        padded = np.pad(levels.view(np.uint8), [(0, 0), (0, self._width - self._length)])
        stored = blocks.stored(name, padded.reshape(self._height, -1, size), scales, zeros, bits)
        packed, factors, offsets = map(self._once, stored[:3])
        self._blocks = blocks.Blocks(packed, factors, offsets, stored.bits)

    def whole(self) -> Tensor:
        uncut = self._decoded()
        matrix = cut(uncut, -1, 0, self._length)
        self._builder.uncut[matrix.value] = uncut
        return matrix

    def rows(self, indices: Tensor) -> Tensor:
        return cut(self._decoded(indices.plain()), -1, 0, self._length)

    def times(self, x: Tensor) -> Tensor:
        """The product of each row with the last axis of `x`."""
        if 0 <= x.shape[-1] != self._length:
            raise ShapeError(f"the input has {x.shape[-1]} features, and {self._length} are needed")
        return matmul(x, self.whole().transpose((1, 0)))

    def _once(self, constant: Value) -> Value:
        """A language model's last layer often has the weights of its table of words."""
        data = constant.data
        assert data is not None
        key = data.dtype, data.shape, hashlib.sha256(data.data).digest()
        return self._builder.by_content.setdefault(key, constant)

    def _decoded(self, indices: Tensor | None = None) -> Tensor:
        builder, rows = self._builder, None if indices is None else indices.value
        value = blocks.decoded(builder.graph, self._blocks, builder.label, rows)
        lead = (self._height,) if indices is None else indices.shape
        return Tensor(builder, value, dtypes.FLOAT32, (*lead, self._width))
