"""Layer norms, with the sums and embeddings before them."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import total
from ohai.converter.algebra.movement import arange, full, gather, size, sizes
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.microsoft.activation import biased
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.normalization import (
    layer_normalized,
    rms_normalized,
    root_mean_square,
)
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.graph import dtypes


@microsoft("SimplifiedLayerNormalization", domain="", axis=-1, epsilon=1e-5, stash_type=1)
def simplified_norm(node: SourceNode, x: Tensor, gamma: Tensor) -> list[Tensor]:
    node.ignore("stash_type")
    axis, epsilon = node["axis"], node["epsilon"]
    return [rms_normalized(x, gamma, axis, epsilon), 1 / root_mean_square(x, axis, epsilon)]


@microsoft("SkipLayerNormalization", epsilon=1e-12)
def skip_norm(
    node: SourceNode,
    x: Tensor,
    skip: Tensor,
    gamma: Tensor,
    beta: Tensor | None = None,
    bias: Tensor | None = None,
) -> list[Tensor]:
    x = biased(x, bias) + skip
    return [*layer_normalized(x, gamma, beta, -1, node["epsilon"]), x]


@microsoft("SkipSimplifiedLayerNormalization", epsilon=1e-12)
def skip_simplified_norm(
    node: SourceNode, x: Tensor, skip: Tensor, gamma: Tensor, bias: Tensor | None = None
) -> list[Tensor]:
    x, epsilon = biased(x, bias) + skip, node["epsilon"]
    inverse = 1 / root_mean_square(x, -1, epsilon)
    centre = full(node.builder, sizes(inverse), 0, x.dtype)
    return [rms_normalized(x, gamma, -1, epsilon), centre, inverse, x]


@microsoft("EmbedLayerNormalization", epsilon=1e-12, mask_index_type=int)
def embedding_norm(
    node: SourceNode,
    words: Tensor,
    segments: Tensor | None,
    word_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    gamma: Tensor,
    beta: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
) -> list[Tensor]:
    node.ignore("mask_index_type")  # It only says whether there is a second output.
    positions = arange(0, size(words, 1)) if positions is None else positions
    x = gather(word_table, words, 0) + gather(position_table, positions, 0)
    if segments is not None and segment_table is not None:
        x += gather(segment_table, segments, 0)
    if mask is None:
        lengths = full(node.builder, [size(words, 0)], 0, dtypes.INT32)
    else:
        lengths = total(mask.equals(1).cast(dtypes.FLOAT32), [1]).cast(dtypes.INT32)
    return [layer_normalized(x, gamma, beta, -1, node["epsilon"])[0], lengths, x]
