"""Slices and splits."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import total, where
from ohai.converter.algebra.movement import (
    END,
    Size,
    gather,
    size,
    squeeze,
    strided_slice,
    unsqueeze,
    vector,
)
from ohai.converter.algebra.slicing import cut_either_way, split_by
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import ShapeError

# An axis, and the start, end and step along it.
_Cut = tuple[int, Size, Size, int]


def _cut_all(x: Tensor, cuts: list[_Cut]) -> Tensor:
    """Those that go forward take one node together."""
    integers, forward = x.builder.integers, []
    for axis, start, end, step in cuts:
        if step < 0:
            x = _cut_backward(x, axis, integers(start), integers(end), integers(step))
        elif (integers(start).number, integers(end).number, step) != (0, END, 1):
            forward.append((axis, start, end, step))
    if not forward:
        return x
    axes, starts, ends, steps = zip(*forward, strict=True)
    return strided_slice(x, starts, ends, axes, steps)


def _cut_backward(x: Tensor, axis: int, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
    """From before the first element it takes nothing, where the primitive would take that one."""
    if start.number is None or start.number < -1:
        end = where(start < -size(x, axis), 0, end)
    return cut_either_way(x, axis, start, end, step)


@rule("SLICE")
def sliced(node: SourceNode, x: Tensor, starts: Tensor, lengths: Tensor) -> Tensor:
    cuts: list[_Cut] = []
    for axis in range(x.rank):
        start, length = gather(starts, axis, 0), gather(lengths, axis, 0)
        cuts.append((axis, start, where(length < 0, END, start + length), 1))
    return _cut_all(x, cuts)


@rule("STRIDED_SLICE")
def masked_slice(
    node: SourceNode, x: Tensor, starts: Tensor, ends: Tensor, steps: Tensor
) -> Tensor:
    """Bit i of each mask is about entry i of the bounds."""
    strides = steps.ints("the strides")
    if 0 in strides:
        raise ShapeError("a slice's step must not be 0")

    def has(mask: str, entry: int) -> bool:
        return bool(node[f"{mask}_mask"] >> entry & 1)

    entries = range(len(strides))
    named = sum(not has("ellipsis", entry) and not has("new_axis", entry) for entry in entries)
    cuts: list[_Cut] = []
    picks: list[tuple[int, Size]] = []
    added: list[int] = []
    axis = 0
    for entry, step in enumerate(strides):
        if has("ellipsis", entry):
            axis += x.rank - named
        elif has("new_axis", entry):
            added.append(axis - len(picks) + len(added))
        else:
            start, end = gather(starts, entry, 0), gather(ends, entry, 0)
            end = start + end if node["offset"] else end
            first = (0 if step > 0 else -1) if has("begin", entry) else start
            limit = (END if step > 0 else -END) if has("end", entry) else end
            if has("shrink_axis", entry):
                picks.append((axis, first))
            else:
                cuts.append((axis, first, limit, step))
            axis += 1
    x = _cut_all(x, cuts)
    for axis, index in reversed(picks):
        x = gather(x, index, axis)
    return unsqueeze(x, added)


@rule("SPLIT")
def split(node: SourceNode, axis: Tensor, x: Tensor) -> list[Tensor]:
    (along,), count = axis.ints("the axis"), len(node.outputs)
    return split_by(x, vector(node.builder, [size(x, along) / count] * count), along, count)


@rule("SPLIT_V")
def split_unevenly(node: SourceNode, x: Tensor, lengths: Tensor, axis: Tensor) -> list[Tensor]:
    """One length may be -1, for the rest."""
    (along,) = axis.ints("the axis")
    if lengths.data is None or -1 in lengths.data:
        lengths = where(lengths < 0, size(x, along) - total(lengths, [0]) - 1, lengths)
    return split_by(x, lengths, along, len(node.outputs))


@rule("UNPACK")
def unpack(node: SourceNode, x: Tensor) -> list[Tensor]:
    """As a split, which fails if the axis has another length."""
    count = len(node.outputs)
    pieces = split_by(x, node.builder.integers([1] * count), node["axis"], count)
    return [squeeze(piece, [node["axis"]]) for piece in pieces]
