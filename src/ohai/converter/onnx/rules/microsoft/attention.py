"""Attention with a key and a value for each head."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

from ohai.converter.algebra.arithmetic import matmul
from ohai.converter.algebra.movement import (
    arange,
    concat,
    cut,
    gather,
    size,
    split,
    stack,
    unsqueeze,
)
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.microsoft import heads
from ohai.converter.onnx.rules.microsoft.activation import biased
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.registry import SourceNode

ATTRIBUTES: dict[str, Any] = {
    "num_heads": int,
    "scale": 0.0,
    "mask_filter_value": -10000.0,
    "unidirectional": 0,
}


@microsoft(
    "Attention",
    qkv_hidden_sizes=list[int],
    do_rotary=0,
    past_present_share_buffer=0,
    **ATTRIBUTES,
)
def self_attention(
    node: SourceNode,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
) -> list[Tensor]:
    heads.require_absent(past_sequence_length=past_sequence_length)
    widths = node.get("qkv_hidden_sizes") or [heads.fixed(weights, 1) // 3] * 3
    parts = split(biased(matmul(x, weights), bias), widths, 2)
    query, key, value = (heads.split_heads(part, node["num_heads"]) for part in parts)
    if past is not None:
        key, value = concat([gather(past, 0, 0), key], 2), concat([gather(past, 1, 0), value], 2)
    y = _attend(node, query, key, value, mask, attention_bias)
    return [y, stack([key, value], 0)] if 1 in node.wanted else [y]


@microsoft("MultiHeadAttention", **ATTRIBUTES)
def multi_head_attention(
    node: SourceNode,
    query: Tensor,
    key: Tensor | None = None,
    value: Tensor | None = None,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    attention_bias: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    past_sequence_length: Tensor | None = None,
    cache_indirection: Tensor | None = None,
) -> list[Tensor]:
    heads.require_absent(
        past_sequence_length=past_sequence_length, cache_indirection=cache_indirection
    )
    if key is None:
        query, key, value = _unpacked(query, 3)
    elif value is None:
        key, value = _unpacked(key, 2)
    width = heads.fixed(query, 2)
    biases = (
        [None] * 3 if bias is None else split(bias, [width, width, bias.shape[0] - 2 * width], 0)
    )
    # A key and a value in heads are an encoder's, kept from an earlier step with their biases.
    query, key, value = (
        x if x.rank == 4 else heads.split_heads(biased(x, own), node["num_heads"])
        for x, own in zip((query, key, value), biases, strict=True)
    )
    if past_key is not None and past_value is not None:
        key, value = concat([past_key, key], 2), concat([past_value, value], 2)
    return [_attend(node, query, key, value, mask, attention_bias), key, value]


def _unpacked(x: Tensor, count: int) -> list[Tensor]:
    """`x` is [batch, steps, heads, count, features]."""
    return [heads.merge_heads(gather(x, index, 3).move(2, 1)) for index in range(count)]


def _attend(
    node: SourceNode,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    bias: Tensor | None,
) -> Tensor:
    """The penalties are summed first, because they are smaller than the scores."""
    scores = heads.scores(node, query, key)
    terms = [*_penalties(node, query, key, mask), *([] if bias is None else [bias])]
    if terms:
        scores += functools.reduce(Tensor.__add__, terms)
    return heads.merge_heads(matmul(heads.softmax(scores), value))


def _penalties(
    node: SourceNode, query: Tensor, key: Tensor, mask: Tensor | None
) -> Iterator[Tensor]:
    steps, length, filler = size(query, 2), size(key, 2), node["mask_filter_value"]
    places = arange(0, length)
    if node["unidirectional"]:
        yield heads.penalty(places > unsqueeze(arange(0, steps) + (length - steps), [1]))
    if mask is None:
        return
    if mask.rank == 1:  # The ends of the sequences, and then perhaps their starts.
        bounds = reshape(concat([mask, mask * 0], 0), [-1, size(query, 0)])
        end, start = (unsqueeze(gather(bounds, row, 0), [1, 2, 3]) for row in (0, 1))
        yield heads.penalty((places >= end) | (places < start), filler)
    elif mask.rank == 4:  # For the longest sequence.
        yield heads.penalty(cut(cut(mask, 2, length - steps, length), 3, 0, length) <= 0, filler)
    else:
        yield heads.penalty(unsqueeze(mask, range(1, 5 - mask.rank)) <= 0, filler)
