"""Evenly spaced indices whose start or number may be a symbol."""

from __future__ import annotations

from collections.abc import Iterator
from typing import cast

from ohai.sizes.choices import larger, smaller
from ohai.sizes.symbols import has_symbols


def between(start: int, stop: int, step: int = 1) -> range:
    """As `range`."""
    if not has_symbols((start, stop, step)):
        return range(start, stop, step)
    if step == 0:
        raise ValueError("a range's step must not be 0")
    return _counted(start, larger(0, -((start - stop) // step)), step)


def count_of(indices: range) -> int:
    """As `len`."""
    return len(indices) if isinstance(indices, range) else cast(_Range, indices).count


def sliced(indices: range, start: int | None, stop: int | None, step: int = 1) -> range:
    """As `indices[start:stop:step]`."""
    count = count_of(indices)
    if isinstance(indices, range) and not has_symbols((start, stop, step)):
        return indices[start:stop:step]
    first, last = (0, count) if step > 0 else (count - 1, -1)
    low, high = (first, last) if step > 0 else (last, first)

    def inside(index: int) -> int:
        return larger(index + count, low) if index < 0 else smaller(index, high)

    first = first if start is None else inside(start)
    last = last if stop is None else inside(stop)
    taken = count_of(between(first, last, step))
    return _counted(indices.start + first * indices.step, taken, indices.step * step)


def _counted(start: int, count: int, step: int) -> range:
    if has_symbols((start, count, step)):
        return cast(range, _Range(start, count, step))
    return range(start, start + count * step, step)


class _Range:
    """Stands in for a `range`. Only `len` and iterating need the real count."""

    __slots__ = ("count", "start", "step")

    def __init__(self, start: int, count: int, step: int) -> None:
        self.start, self.count, self.step = start, count, step

    @property
    def stop(self) -> int:
        return self.start + self.count * self.step

    def __bool__(self) -> bool:
        return self.count > 0

    def __len__(self) -> int:
        return int(self.count)

    def __iter__(self) -> Iterator[int]:
        return (self.start + index * self.step for index in range(self.count))

    def __getitem__(self, at: int | slice) -> int | range:
        if isinstance(at, slice):
            return sliced(cast(range, self), at.start, at.stop, at.step or 1)
        if not -self.count <= at < self.count:
            raise IndexError("range object index out of range")
        return self.start + (at + self.count if at < 0 else at) * self.step

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, range | _Range):
            return NotImplemented
        if self.count != count_of(cast(range, other)):
            return False
        same_start = self.start == other.start or not self
        return same_start and (self.step == other.step or self.count <= 1)

    def __hash__(self) -> int:
        return hash((self.start, self.count, self.step))
