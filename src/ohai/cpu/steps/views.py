"""Where a tensor lies. Most data movement is only a new view of the same memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ohai.graph import DType, Shape
from ohai.sizes import count_of


def dense_strides(shape: Shape) -> Shape:
    strides, step = [], 1
    for size in reversed(shape):
        strides.append(step)
        step *= size
    return tuple(reversed(strides))


class View(NamedTuple):
    """A strided array in a slot, whose address a run looks up. Offset and strides are elements."""

    slot: int
    dtype: DType
    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def whole(slot: int, dtype: DType, shape: Shape) -> View:
        return View(slot, dtype, shape, dense_strides(shape))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_dense(self) -> bool:
        step = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if size != 1 and stride != step:
                return False
            step *= size
        return True

    @property
    def has_dense_rows(self) -> bool:
        """Whether elements are adjacent along the last axis."""
        return not self.shape or self.shape[-1] == 1 or self.strides[-1] == 1

    def is_same(self, other: View) -> bool:
        """Whether each element is at the same place. The stride of a lone element is moot."""
        if (self.slot, self.offset, self.shape) != (other.slot, other.offset, other.shape):
            return False
        axes = zip(self.shape, self.strides, other.strides, strict=True)
        return all(size == 1 or mine == theirs for size, mine, theirs in axes)

    def restrided(self, shape: Sequence[int], strides: Sequence[int], shift: int = 0) -> View:
        return View(self.slot, self.dtype, tuple(shape), tuple(strides), self.offset + shift)

    def permuted(self, axes: Sequence[int]) -> View:
        return self.restrided([self.shape[a] for a in axes], [self.strides[a] for a in axes])

    def transposed(self) -> View:
        """With the last two axes swapped."""
        return self.permuted((*range(self.rank - 2), self.rank - 1, self.rank - 2))

    def along(self, axis: int, indices: range) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count_of(indices), strides[axis] * indices.step
        return self.restrided(shape, strides, indices.start * self.strides[axis])

    def at(self, index: int, axis: int = 0) -> View:
        """One index of an axis, which is dropped."""
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        strides = self.strides[:axis] + self.strides[axis + 1 :]
        return View(self.slot, self.dtype, shape, strides, self.offset + index * self.strides[axis])

    def broadcast(self, shape: Shape) -> View:
        """Extra leading axes of `self` must be 1."""
        if shape == self.shape:
            return self
        strides = [0] * len(shape)
        for axis in range(1, min(len(shape), self.rank) + 1):
            if self.shape[-axis] != 1:
                strides[-axis] = self.strides[-axis]
        return self.restrided(shape, strides)

    def try_reshape(self, shape: Shape) -> View | None:
        """The same elements in `shape`, if strides can express that."""
        if self.is_dense:
            return self.restrided(shape, dense_strides(shape))
        sizes, (steps,) = collapse(self.shape, self.strides)
        strides, left, step = [], 1, 1
        for size in reversed(shape):
            if left == 1 and size != 1:
                left, step = sizes.pop(), steps.pop()
            if left % size:
                return None
            strides.append(step)
            left, step = left // size, step * size
        return self.restrided(shape, strides[::-1])

    def reshaped(self, *shape: int) -> View:
        """For reshapes that are known to be expressible, such as any of a dense view."""
        view = self.try_reshape(shape)
        if view is None:
            raise ValueError(f"{self} cannot take the shape {shape} without a copy")
        return view


def collapse(shape: Shape, *strides: Shape) -> tuple[list[int], list[list[int]]]:
    """The fewest axes that visit the same places in the same order, under each set of strides."""
    sizes: list[int] = []
    merged: list[list[int]] = [[] for _ in strides]
    pairs = list(zip(merged, strides, strict=True))
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if sizes and all(kept[-1] == given[axis] * size for kept, given in pairs):
            sizes[-1] *= size
            for kept, given in pairs:
                kept[-1] = given[axis]
        else:
            sizes.append(size)
            for kept, given in pairs:
                kept.append(given[axis])
    return sizes, merged


def memory_order(view: View) -> list[int]:
    """The axes from the largest stride to the smallest. Those with no stride keep their place."""
    moving = [a for a in range(view.rank) if view.shape[a] != 1 and view.strides[a]]
    ranked = iter(sorted(moving, key=lambda axis: -abs(view.strides[axis])))
    return [next(ranked) if axis in moving else axis for axis in range(view.rank)]
