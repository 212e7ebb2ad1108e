"""Sparse constants: a tree with a level for each axis, and for each axis of a block."""

from __future__ import annotations

import math

import numpy as np

from ohai.errors import ModelError
from ohai.format.schema import Record
from ohai.graph import Array, Shape
from ohai.support.text import dims


def densified(values: Array, shape: Shape, sparsity: Record) -> Array:
    steps, lengths = _geometry(shape, sparsity)
    places = np.zeros(1, np.int64)  # Of each branch so far, in the flat result.
    for level, step, length in zip(sparsity["levels"], steps, lengths, strict=True):
        if level["is_compressed"]:
            counts, indices = _branches(level, len(places), length)
            places = np.repeat(places, counts) + indices * step
        else:
            places = (places[:, None] + np.arange(length) * step).ravel()
    if values.size < places.size:
        raise ModelError(f"it holds {values.size} values for {places.size} places")
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[places] = values[: places.size]
    return dense.reshape(shape)


def _geometry(shape: Shape, sparsity: Record) -> tuple[list[int], list[int]]:
    """For each level, how far one step along it goes in the flat result, and how many it has."""
    order, blocked, levels = sparsity["traversal_order"], sparsity["block_map"], sparsity["levels"]
    count = len(shape) + len(blocked)
    is_order = sorted(order) == list(range(count)) and len(levels) == count
    if not is_order or len(set(blocked) & set(range(len(shape)))) < len(blocked):
        raise ModelError(f"its sparse levels do not describe {dims(shape)}")
    lengths = list(shape)
    steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    for inner, axis in enumerate(blocked, len(shape)):
        size = levels[order.index(inner)]["size"]
        if size < 1 or shape[axis] % size:
            raise ModelError(f"blocks of {size} do not fill axis {axis} of {dims(shape)}")
        lengths.append(size)
        steps.append(steps[axis])
        lengths[axis] //= size
        steps[axis] *= size
    return [steps[axis] for axis in order], [lengths[axis] for axis in order]


def _branches(level: Record, parents: int, length: int) -> tuple[Array, Array]:
    """How many children each parent has, and each child's index along the level."""
    segments, indices = (
        np.array((level[name] or {}).get("values", ()), np.int64)
        for name in ("segments", "indices")
    )
    counts = np.diff(segments)
    is_whole = len(counts) == parents and segments[:1].sum() == 0 and counts.sum() == len(indices)
    if not is_whole or counts.min(initial=0) < 0 or counts.max(initial=0) > length:
        raise ModelError("its sparse segments do not fit its indices")
    if indices.min(initial=0) < 0 or indices.max(initial=-1) >= length:
        raise ModelError(f"a sparse index is outside an axis of {length}")
    return counts, indices
