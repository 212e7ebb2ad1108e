"""Rotary embeddings: pairs of features are turned by angles that depend on their position."""

from __future__ import annotations

from typing import NamedTuple

from ohai.converter.algebra.movement import (
    arange,
    concat,
    cut,
    flip,
    gather,
    size,
    split,
    unsqueeze,
)
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.microsoft.heads import fixed, merge_heads, split_heads
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.registry import SourceNode


class Rotation(NamedTuple):
    """The factors of each feature and of its partner, for [batch, heads, steps] of vectors."""

    cosines: Tensor
    sines: Tensor
    pairs: int
    is_interleaved: bool

    @staticmethod
    def at(positions: Tensor, cosines: Tensor, sines: Tensor, is_interleaved: bool) -> Rotation:
        """`positions` is [batch, steps]. The tables are [positions, pairs]."""
        axis = 4 if is_interleaved else 3
        cos, sin = (unsqueeze(gather(table, positions, 0), [1, axis]) for table in (cosines, sines))
        return Rotation(cos, concat([-sin, sin], axis), fixed(cosines, 1), is_interleaved)

    def of(self, x: Tensor) -> Tensor:
        """`x` is [batch, heads, steps, features]. Those beyond the pairs stay as they are."""
        width, turned = fixed(x, 3), 2 * self.pairs
        x, *rest = split(x, [turned, width - turned] if width > turned else [width], 3)
        grid, axis = ([self.pairs, 2], 4) if self.is_interleaved else ([2, self.pairs], 3)
        x = reshape(x, [0, 0, 0, *grid], zero_copies=True)
        y = x * self.cosines + flip(x, axis) * self.sines
        return concat([reshape(y, [0, 0, 0, turned], zero_copies=True), *rest], 3)


@microsoft(
    "RotaryEmbedding",
    interleaved=0,
    num_heads=0,
    rotary_embedding_dim=0,
    is_packed_batching=0,
    scale=1.0,
)
def rotary(
    node: SourceNode, x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor
) -> Tensor:
    node.ignore("is_packed_batching")  # It only lifts a limit on the number of steps.
    if pairs := node["rotary_embedding_dim"] // 2:
        cosines, sines = (cut(table, 1, 0, pairs) for table in (cosines, sines))
    count = node["num_heads"]
    heads = x if x.rank == 4 else split_heads(x, count or fixed(x, 2) // (2 * fixed(cosines, 1)))
    if positions.rank < 2:  # That of the first step.
        positions = unsqueeze(positions + arange(0, size(heads, 2)), [0])
    y = Rotation.at(positions, cosines, sines, bool(node["interleaved"])).of(heads)
    return y if x.rank == 4 else merge_heads(y)
