"""Operators that give the same elements, in the same order, another shape."""

from __future__ import annotations

import math
from typing import Any, ClassVar

from ohai import limits
from ohai.errors import ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.ops.registry import operator
from ohai.ops.shapes import resolve_axes, with_size, without_axes
from ohai.support.text import dims


class Reshaping(Operator):
    """The output is input 0 in the inferred shape, so it may share that input's memory."""

    only_moves: ClassVar[bool] = True

    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        raise NotImplementedError

    def reference(self, x: Array, *others: Array) -> Array:
        return x.reshape(self.infer(*map(Operand.of, (x, *others))).shape)


class Identity(Reshaping):
    """Not in the schema. Rewrites use it where a value needs a second name."""

    def infer(self, x: Operand) -> TensorType:
        return x


@operator
class Depend(Reshaping):
    """Passes on its first input once the others have been computed."""

    def infer(self, x: Operand, *awaited: Operand) -> TensorType:
        return x

    def reference(self, x: Array, *others: Array) -> Array:
        return x


@operator
class Reshape(Reshaping):
    """A size of -1 is worked out, and 0 copies the input's size on that axis.

    For an empty input, 0 stands for itself if copying cannot give an empty result.
    """

    def infer(self, x: Operand, shape: Operand) -> TensorType:
        limits.rank.check(shape.size, "a tensor's rank")
        given = shape.ints()
        copied = tuple(
            x.shape[axis] if size == 0 and axis < x.rank else size
            for axis, size in enumerate(given)
        )
        for candidate in (copied, given):
            if (result := completed_shape(candidate, x.shape)) is not None:
                return x.with_shape(result)
        raise ShapeError(f"cannot reshape {dims(x.shape)} to {dims(given)}")


def completed_shape(wanted: Shape, source: Shape) -> Shape | None:
    """`wanted` with its -1 filled in, if that holds as many elements as `source`."""
    if wanted.count(-1) > 1 or any(size < -1 for size in wanted):
        return None
    if -1 in wanted:
        # Zeros on both sides cancel in pairs: [1,0,4,16] as [1,0,-1] is [1,0,64].
        total = math.prod(size for size in source if size or source.count(0) > wanted.count(0))
        known = math.prod(size for size in wanted if size > 0)
        wanted = with_size(wanted, wanted.index(-1), total // known)
    return wanted if math.prod(wanted) == math.prod(source) else None


@operator
class Flatten(Reshaping):
    """A matrix whose columns are the axes from `axis` on."""

    axis: int = 1

    def infer(self, x: Operand) -> TensorType:
        if not -x.rank <= self.axis <= max(x.rank, 1):
            raise ShapeError(f"cannot split {dims(x.shape)} at axis {self.axis}")
        return x.with_shape((math.prod(x.shape[: self.axis]), math.prod(x.shape[self.axis :])))


def _expanded(x: TensorType, axes: Shape) -> TensorType:
    """`axes` are positions in the result."""
    rank = x.rank + len(axes)
    limits.rank.check(rank, "a tensor's rank")
    added, sizes = resolve_axes(axes, rank), iter(x.shape)
    return x.with_shape([1 if axis in added else next(sizes) for axis in range(rank)])


def _squeezed(x: TensorType, axes: Shape) -> TensorType:
    if not axes:
        return x.with_shape([size for size in x.shape if size != 1])
    removed = resolve_axes(axes, x.rank)
    for axis in removed:
        if x.shape[axis] != 1:
            raise ShapeError(f"cannot squeeze axis {axis} of {dims(x.shape)}: its size is not 1")
    return x.with_shape(without_axes(x.shape, removed))


@operator
class ExpandDims(Reshaping):
    def infer(self, x: Operand, axes: Operand) -> TensorType:
        return _expanded(x, axes.ints())


@operator
class Unsqueeze(Reshaping):
    """Without axes it squeezes, as in MindSpore Lite."""

    axis: tuple[int, ...] = ()

    def infer(self, x: Operand, axes: Operand | None = None) -> TensorType:
        added = self.axis if axes is None else axes.ints()
        return _expanded(x, added) if added else _squeezed(x, ())


@operator
class Squeeze(Reshaping):
    """Without axes it removes every size of 1."""

    axis: tuple[int, ...] = ()

    def infer(self, x: Operand, axes: Operand | None = None) -> TensorType:
        return _squeezed(x, self.axis if axes is None else axes.ints())
