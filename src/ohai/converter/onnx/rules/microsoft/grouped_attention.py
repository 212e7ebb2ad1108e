"""GroupQueryAttention: several heads share a key and a value, which a cache keeps between runs."""

from __future__ import annotations

from typing import NamedTuple

from ohai.converter.algebra.arithmetic import matmul, maximum, tanh
from ohai.converter.algebra.movement import (
    arange,
    concat,
    cut,
    expand,
    full,
    pad,
    positions,
    size,
    size_list,
    sizes,
    split,
    stack,
    unsqueeze,
)
from ohai.converter.algebra.reshaping import reshape, scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.microsoft import heads
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.microsoft.rotary import rotated
from ohai.converter.onnx.rules.normalization import rms_normalized
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.ops.scatter import ScatterNdUpdate
from ohai.ops.selection import Where


class _Cache(NamedTuple):
    """How new steps join a cache. Sequences may differ in length, and a cache may have room."""

    is_kept: Tensor  # For each element of the past.
    room: Tensor  # The zeros that lengthen it.
    targets: Tensor  # The batch, head and position of each new step.

    @staticmethod
    def of(past: Tensor, new: Tensor, starts: Tensor, places: Tensor, length: Tensor) -> _Cache:
        batch, count, _, width = size_list(new)
        is_kept = positions(past, 2) < unsqueeze(starts, [2, 3])
        room = [batch, count, length - size(past, 2), width]
        coordinates = unsqueeze(arange(0, batch), [1, 2]), unsqueeze(arange(0, count), [1])
        grid = size_list(new)[:3]
        return _Cache(
            expand(is_kept, sizes(past)),
            full(new.builder, room, 0, new.dtype),
            stack([expand(x, grid) for x in (*coordinates, unsqueeze(places, [1]))], 3),
        )

    def joined(self, past: Tensor, new: Tensor) -> Tensor:
        emit, shape = new.builder.emit, self.is_kept.shape
        kept = emit(Where(), self.is_kept, past, past.like(0), shape=shape, dtype=new.dtype)
        return emit(ScatterNdUpdate(), concat([kept, self.room], 2), self.targets, new)


class _Steps(NamedTuple):
    """What all the layers of a model have in common."""

    places: Tensor  # [batch, steps]: the position of each new step.
    mask: Tensor  # [batch, 1, heads in a group * steps, length]
    cache: _Cache | None


@microsoft(
    "GroupQueryAttention",
    num_heads=int,
    kv_num_heads=int,
    scale=0.0,
    softcap=0.0,
    local_window_size=-1,
    do_rotary=0,
    rotary_interleaved=0,
    smooth_softmax=-1,
    qk_norm_epsilon=1e-6,
    q_norm_epsilon=float,
    k_norm_epsilon=float,
    causal=1,
    qk_output=0,
    sliding_window_cache=0,
    k_quant_type="NONE",
    v_quant_type="NONE",
)
def grouped_attention(
    node: SourceNode,
    query: Tensor,
    key: Tensor | None,
    value: Tensor | None,
    past_key: Tensor | None,
    past_value: Tensor | None,
    last_places: Tensor,
    total_length: Tensor,
    cosines: Tensor | None = None,
    sines: Tensor | None = None,
    position_ids: Tensor | None = None,
    bias: Tensor | None = None,
    sinks: Tensor | None = None,
    k_scale: Tensor | None = None,
    v_scale: Tensor | None = None,
    query_gamma: Tensor | None = None,
    key_gamma: Tensor | None = None,
    query_seqlens: Tensor | None = None,
) -> list[Tensor]:
    heads.require_absent(k_scale=k_scale, v_scale=v_scale, query_seqlens=query_seqlens)
    count, groups = node["num_heads"], node["kv_num_heads"]
    lead = query.shape[:2]
    if key is None or value is None:
        together = heads.split_heads(query, count + 2 * groups)
        query, key, value = split(together, [count, groups, groups], 1)
    else:
        query, key, value = map(heads.split_heads, (query, key, value), (count, groups, groups))
    query, key = _normalized(node, "q", query, query_gamma), _normalized(node, "k", key, key_gamma)
    steps = _shared_steps(node, key, past_key, last_places, total_length)
    is_interleaved = bool(node["rotary_interleaved"])
    if node["do_rotary"]:
        if cosines is None or sines is None:
            raise ValueError("do_rotary needs cos_cache and sin_cache")
        places = steps.places if position_ids is None else position_ids
        query, key = (rotated(x, places, cosines, sines, is_interleaved) for x in (query, key))
    if steps.cache is not None and past_key is not None and past_value is not None:
        key, value = steps.cache.joined(past_key, key), steps.cache.joined(past_value, value)
    y = matmul(_weights(node, query, key, steps.mask, bias, sinks), value)
    y = heads.merge_heads(_regrouped(y, count)).plain()
    # With the input's own symbols, by which the next layer knows that it has the same steps.
    return [Tensor(y.builder, y.value, y.dtype, (*lead, y.shape[2])), key, value]


def _regrouped(x: Tensor, count: int) -> Tensor:
    """With `count` heads, and whatever number of rows that makes."""
    return reshape(x, [0, count, -1, heads.fixed(x, 3)], zero_copies=True)


def _normalized(node: SourceNode, role: str, x: Tensor, gamma: Tensor | None) -> Tensor:
    epsilon = node.get(f"{role}_norm_epsilon", node["qk_norm_epsilon"])
    return x if gamma is None else rms_normalized(x, gamma, -1, epsilon)


def _shared_steps(
    node: SourceNode, key: Tensor, past: Tensor | None, last_places: Tensor, total_length: Tensor
) -> _Steps:
    """Made for the first layer. The caches of the others must then be as long as its own."""
    window, copies = node["local_window_size"], node["num_heads"] // node["kv_num_heads"]

    def make() -> _Steps:
        count, lasts = size(key, 2), reshape(last_places, [-1, 1])
        starts = maximum(lasts + 1 - count, 0)  # A first prompt may be padded at its end.
        places = starts + arange(0, count)
        length = count if past is None else maximum(scalar(total_length), size(past, 2))
        rows = unsqueeze(concat([places] * copies, 1), [1, 3])
        columns = arange(0, length)
        is_masked = (columns > rows) | (columns > unsqueeze(lasts, [2, 3]))
        if window >= 0:
            is_masked |= columns <= rows - window
        cache = None if past is None else _Cache.of(past, key, starts, places, length)
        return _Steps(places, heads.penalty(is_masked), cache)

    question = (
        _Steps,
        last_places.value,
        total_length.value,
        key.shape,
        past is None,
        window,
        copies,
    )
    return node.builder.once(question, make)


def _weights(
    node: SourceNode,
    query: Tensor,
    key: Tensor,
    mask: Tensor,
    bias: Tensor | None,
    sinks: Tensor | None,
) -> Tensor:
    """The heads of a group are stacked as rows of one matrix, so that their key is read once."""
    groups = node["kv_num_heads"]

    def for_each_row(x: Tensor) -> Tensor:
        x = expand(x, [*size_list(query)[:3], 1])
        return reshape(x, [size(query, 0), groups, size(mask, 2), size(x, 3)])

    scores = heads.scores(node, _regrouped(query, groups), key)
    if cap := node["softcap"]:
        scores = tanh(scores / cap) * cap
    if bias is not None:  # It has no columns for the room that a cache has left.
        mask += for_each_row(pad(bias, [(0, 0)] * 3 + [(0, size(mask, 3) - size(bias, 3))]))
    if node["smooth_softmax"] == 1 and sinks is None:
        sinks = full(node.builder, [1], 0, scores.dtype)
    if sinks is None:
        return heads.softmax(scores + mask)
    scores = concat([scores + mask, for_each_row(unsqueeze(sinks, [1, 2]))], 3)
    return cut(heads.softmax(scores), 3, 0, -1)
