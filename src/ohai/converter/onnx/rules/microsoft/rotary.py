"""Rotary embeddings: pairs of features are turned by angles that depend on their position."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra.movement import (
    arange,
    concat,
    cut,
    gather,
    size,
    split,
    unsqueeze,
)
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.microsoft.heads import fixed, merge_heads, split_heads
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.errors import ShapeError


def rotated(
    x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, is_interleaved: bool
) -> Tensor:
    """`x` is in heads, `positions` is [batch, steps], and the tables are [positions, pairs].

    Features beyond the pairs stay as they are.
    """
    pairs, width = fixed(cosines, 1), fixed(x, 3)
    if 2 * pairs > width:
        raise ShapeError(f"{pairs} pairs do not fit in a head of {width} features")
    x, *rest = split(x, [2 * pairs, width - 2 * pairs] if width > 2 * pairs else [width], 3)
    features = np.arange(2 * pairs)
    pair, place = divmod(features, 2) if is_interleaved else divmod(features, pairs)[::-1]
    signs = 2 * place - 1
    partners = features - signs * (1 if is_interleaved else pairs)

    def factors() -> tuple[Tensor, Tensor]:
        rows = (gather(table, positions, 0) for table in (cosines, sines))
        cos, sin = (unsqueeze(gather(each, pair.tolist(), 2), [1]) for each in rows)
        return cos, sin * sin.like(signs)

    question = rotated, positions.value, cosines.value, sines.value, is_interleaved
    cos, sin = x.builder.once(question, factors)
    return concat([x * cos + gather(x, partners.tolist(), 3) * sin, *rest], 3)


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
    y = rotated(heads, positions, cosines, sines, bool(node["interleaved"]))
    return y if x.rank == 4 else merge_heads(y)
