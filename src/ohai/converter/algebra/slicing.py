"""Cuts that step around what devices get wrong."""

from __future__ import annotations

from ohai.converter.algebra import movement
from ohai.converter.algebra.arithmetic import minimum
from ohai.converter.algebra.movement import END, cut, gather, size
from ohai.converter.algebra.tensor import Tensor


def cut_either_way(x: Tensor, axis: int, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
    """Devices would start a backward slice one past the last element, if it asks for that."""
    first, limit = start.number, end.number
    if (step.number or 0) >= 0 or (first is not None and first <= 0):
        return cut(x, axis, start, end, step)
    if first is None or limit is None:
        return cut(x, axis, minimum(start, size(x, axis) - 1), end, step)
    if first >= END - 1:
        return cut(x, axis, -1, end, step)
    # A forward slice keeps within the axis by itself, whatever its size.
    lowest = 0 if limit <= -END else END if limit == -1 or limit >= END else int(limit) + 1
    return cut(cut(x, axis, lowest, int(first) + 1), axis, -1, -END, step)


def split_by(x: Tensor, lengths: Tensor, axis: int, count: int) -> list[Tensor]:
    """Into `count` pieces, whose lengths only a run may tell."""
    if lengths.data is not None and all(lengths.entries()):  # An empty piece crashes a device.
        return movement.split(x, lengths.entries(), axis)
    pieces, start = [], x.builder.integers(0)
    for index in range(count):
        end = start + gather(lengths, index, 0)
        pieces.append(cut(x, axis, start, end))
        start = end
    return pieces
