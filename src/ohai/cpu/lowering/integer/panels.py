"""Lays out int8 weights for the quickest way of multiplying them that is exact for any input.

Without a dot product of bytes, the quick instructions sum neighbouring products in 16 bits. So each
weight is cut down until no input can overflow that, and what was cut goes into extra steps. Weights
of seven bits need next to none. Where too many would, the product is made in words.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.kernels import InstructionSet
from ohai.cpu.lowering.integer.weights import Weights
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.views import View
from ohai.graph import Array, dtypes

STEP_BYTES = 4
# The depth that each method takes at once.
_DEPTHS = {lib.INT8_WORDS: 4, lib.INT8_FOURS: 4, lib.INT8_EIGHTS: 8}
# Times per product, as shares of INT8_FOURS's, measured on Zen 3. Other sets use only that.
_X86_COSTS = {lib.INT8_EIGHTS: 0.85, lib.INT8_FOURS: 1.0, lib.INT8_WORDS: 1.2}
_EXTRA_STEP_COST = 1.25


class Panels(NamedTuple):
    """As `struct int8_gemm_args` describes them. Weights and starts have a row a group."""

    method: int
    steps: int
    surplus: Callable[[], Array]  # What the kernel adds to each column's sums.
    weights: View
    extra_starts: View
    extra_offsets: View
    extra_weights: View


class _Cuts(NamedTuple):
    """A piece is what a method takes at once, for one vector of columns."""

    method: int
    pieces: tuple[Array, ...]  # The group, vector and place along the depth of each that is cut.
    extra_starts: Array
    extra_offsets: Array
    extra_weights: Array


def has_quick_words(isa: InstructionSet) -> bool:
    """Whether its products of words are nearly as quick as those of bytes."""
    return bool(isa.byte_offset) and not isa.multiplies_bytes


def tile_rows(isa: InstructionSet) -> int:
    """As native/kernels/int8_panel.c has them."""
    return 4 if not isa.multiplies_bytes else 6 if isa.name == "avxvnni" else 8


def crossed(columns: Array) -> Array:
    """What a product in words takes off the start of each column. It may wrap."""
    products = (columns[..., i::4].astype(np.int32) * columns[..., i + 2 :: 4] for i in (0, 1))
    return np.asarray(sum(product.sum(-1, np.int32) for product in products))


def pack(b: FragmentBuilder, weights: Weights) -> Panels:
    isa = b.isa
    cuts = weights.remember("cuts", lambda: _choose_cuts(weights, isa))
    method, depth = cuts.method, _DEPTHS[cuts.method]
    adjacent = 2 if method == lib.INT8_WORDS else 4
    steps = (weights.depth + -weights.depth % depth) // adjacent

    def fill(out: Array) -> None:
        centred = weights.centred(depth)
        if len(cuts.pieces[0]):
            pieces = _pieces(centred, isa.lanes, depth)
            pieces[cuts.pieces] = _held(pieces[cuts.pieces], isa)
        lay_out(out, centred.astype(np.int8))

    def surplus() -> Array:
        if method == lib.INT8_WORDS:
            return crossed(weights.centred(depth)[:, : weights.columns]).ravel()
        return isa.byte_offset * weights.totals()

    shape = weights.groups, weights.panels, steps, weights.panel_columns, adjacent
    return Panels(
        method,
        steps,
        surplus,
        weights.table(("panels", method), shape, dtypes.INT8, fill),
        *map(b.constant, cuts[2:]),
    )


def lay_out(out: Array, matrices: Array) -> None:
    """From [group, column, depth] to [group, panel, step, column, the depth of a step]."""
    groups, panels, steps, columns, adjacent = out.shape
    source = matrices.reshape(groups, panels, columns, steps, adjacent).swapaxes(2, 3)
    if source.strides[-1] == source.itemsize:
        whole = f"i{adjacent * out.itemsize}"
        out.view(whole)[...] = source.view(whole)
    else:
        for at in range(adjacent):  # Or numpy's inner loop would be this short one.
            out[..., at] = source[..., at]


def _choose_cuts(weights: Weights, isa: InstructionSet) -> _Cuts:
    centred = weights.centred(max(_DEPTHS.values()))
    is_byte = centred.min() >= -128 and centred.max() <= 127
    method, cut, best = lib.INT8_FOURS, np.zeros((0, 0, 0), bool), math.inf
    for other, cost in (_X86_COSTS if has_quick_words(isa) else {lib.INT8_FOURS: 1}).items():
        depth = _DEPTHS[other]
        if cost >= best or (other == lib.INT8_WORDS and not is_byte):
            continue
        overflows = cut[:0]
        if other != lib.INT8_WORDS:
            overflows = _overflows(centred, isa, depth, is_byte)
            cost += _EXTRA_STEP_COST * overflows.mean() * STEP_BYTES / depth
        cost *= 1 + -weights.depth % depth / weights.depth  # Padding is multiplied too.
        if cost < best:
            method, cut, best = other, overflows, cost
    pieces = np.nonzero(cut)
    taken = _pieces(centred, isa.lanes, _DEPTHS[method])[pieces]
    return _Cuts(method, pieces, *_extra_steps(weights, isa, pieces, taken))


def _pieces(centred: Array, lanes: int, depth: int) -> Array:
    """A view as [group, vector, place, column, depth]."""
    groups, columns, _ = centred.shape
    return centred.reshape(groups, columns // lanes, lanes, -1, depth).swapaxes(2, 3)


def _largest_total(isa: InstructionSet) -> int:
    """Of the weights of one sign whose products are summed in 16 bits."""
    return np.iinfo(np.int16).max // (255 if isa.byte_offset else 128)


def _overflows(centred: Array, isa: InstructionSet, depth: int, is_byte: bool) -> Array:
    """Whether each piece must be cut, as [group, vector, place]."""
    groups, columns, _ = centred.shape
    taps = [centred[..., at::depth] for at in range(depth)]
    is_over = np.zeros_like(taps[0], bool)
    for tap in () if is_byte else taps:
        is_over |= tap.astype(np.int8) != tap
    for members in () if isa.multiplies_bytes else _summed_together(depth):
        # Twice the larger of the positive and the negative total is |sum| + the sum of magnitudes.
        total, size = sum(taps[at] for at in members), sum(abs(taps[at]) for at in members)
        is_over |= np.abs(total) + size > 2 * _largest_total(isa)
    return np.asarray(is_over.reshape(groups, columns // isa.lanes, isa.lanes, -1).any(2))


def _summed_together(depth: int) -> list[list[int]]:
    """The places in a piece whose products share sixteen bits."""
    return [[at for at in range(depth) if at // 2 % 2 == pair] for pair in (0, 1)]


def _held(pieces: Array, isa: InstructionSet) -> Array:
    """As much of each weight as the steps can hold."""
    held: Array = pieces.clip(-128, 127)
    if isa.multiplies_bytes:
        return held
    for members in _summed_together(held.shape[-1]):
        above = np.full(held.shape[:-1], _largest_total(isa), np.int16)
        below = -above
        for at in members:
            part = held[..., at].clip(below, above, out=held[..., at])
            above -= np.maximum(part, 0)
            below -= np.minimum(part, 0)
    return held


def _extra_steps(
    weights: Weights, isa: InstructionSet, places: tuple[Array, ...], pieces: Array
) -> tuple[Array, Array, Array]:
    """The starts, offsets and weights of the steps that hold what is cut from `pieces`."""
    group, vector, place = places
    count, lanes, depth = pieces.shape
    steps = depth // STEP_BYTES
    vectors = np.repeat(group * 2 * weights.panels + vector, steps)
    offsets = (place[:, None] * depth + STEP_BYTES * np.arange(steps)).ravel()
    parts = [(vectors[:0], offsets[:0], np.zeros((0, lanes, STEP_BYTES), np.int16))]
    if count:
        cut = (pieces - _held(pieces, isa)).reshape(count, lanes, steps, STEP_BYTES)
        rest: Array = cut.swapaxes(1, 2).reshape(-1, lanes, STEP_BYTES)
        while (is_left := rest.any((1, 2))).any():
            vectors, offsets, rest = vectors[is_left], offsets[is_left], rest[is_left]
            parts.append((vectors, offsets, _held(rest, isa)))
            rest = rest - parts[-1][2]
    vectors, offsets, held = map(np.concatenate, zip(*parts, strict=True))

    # The two vectors of a panel take their steps side by side.
    order = np.argsort(vectors, kind="stable")
    vectors = vectors[order]
    counts = np.bincount(vectors, minlength=2 * weights.groups * weights.panels)
    starts = np.cumsum([0, *counts.reshape(-1, 2).max(1)], dtype=np.int32)
    rank = np.arange(len(vectors)) - np.searchsorted(vectors, vectors)
    slots, total = (starts[vectors // 2] + rank, vectors % 2), max(starts[-1], 1)
    all_offsets = np.zeros((total, 2), np.int32)
    all_weights = np.zeros((total, 2, lanes, STEP_BYTES), np.int8)
    all_offsets[slots], all_weights[slots] = offsets[order], held[order]
    by_group = np.lib.stride_tricks.sliding_window_view(starts, weights.panels + 1)
    return by_group[:: weights.panels].copy(), all_offsets, all_weights
