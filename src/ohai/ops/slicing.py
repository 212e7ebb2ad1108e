"""Operators whose outputs are evenly spaced regions of their first input."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from ohai import limits
from ohai.errors import BadAttribute, ShapeError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.ops.registry import operator
from ohai.ops.shapes import resolve_axes, resolve_axis, without_axes
from ohai.sizes import between, count_of, larger, sliced, smaller
from ohai.support.integers import divide_up
from ohai.support.text import dims

Region = tuple[range, ...]

# How files write "to the end".
_END = (1 << 31) - 1


def as_slices(region: Region) -> tuple[slice, ...]:
    """The numpy index that selects `region`."""
    return tuple(slice(r.start, r.stop if r.stop >= 0 else None, r.step) for r in region)


def _region(shape: Shape, chosen: Mapping[int, range]) -> Region:
    """The chosen indices on some axes, and all of them on the others."""
    return tuple(_plain(chosen.get(axis, between(0, size))) for axis, size in enumerate(shape))


def _plain(indices: range) -> range:
    """Without a start or a step that points outside the axis."""
    if count_of(indices) > 1:
        return indices
    return between(indices.start, indices.start + 1) if indices else range(0)


def _span(shape: Shape, axis: int, start: int, size: int) -> range:
    if not 0 <= start <= start + size <= shape[axis]:
        raise ShapeError(f"cannot take {size} from index {start} on axis {axis} of {dims(shape)}")
    return between(start, start + size)


def _stepped(size: int, start: int | None, stop: int | None, step: int) -> range:
    if step == 0:
        raise ShapeError("a slice's step must not be 0")
    is_to_the_end = step > 0 and isinstance(stop, int) and stop >= _END
    return sliced(between(0, size), start, None if is_to_the_end else stop, step)


def _require_equal_lengths(**lists: Shape) -> None:
    if len(set(map(len, lists.values()))) > 1:
        listed = ", ".join(f"{name} {dims(values)}" for name, values in lists.items())
        raise ShapeError(f"{listed} must be equally long")


class Slicing(Operator):
    """Each output is a region of input 0, reshaped to its inferred shape."""

    only_moves: ClassVar[bool] = True

    def regions(self, *inputs: Any, **_: Any) -> list[Region]:
        """Per output, the indices taken from each axis of input 0, given the inputs' operands."""
        raise NotImplementedError

    def infer(self, *inputs: Any, **_: Any) -> list[TensorType]:
        return [
            inputs[0].with_shape(tuple(map(count_of, region))) for region in self.regions(*inputs)
        ]

    def reference(self, x: Array, *others: Array) -> list[Array]:
        operands = [Operand.of(array) for array in (x, *others)]
        pairs = zip(self.regions(*operands), self.infer(*operands), strict=True)
        return [x[as_slices(region)].reshape(result.shape) for region, result in pairs]


@operator
class SliceFusion(Slicing):
    """A size of -1 reaches to the end of its axis."""

    axes: tuple[int, ...] = ()

    def regions(self, x: Operand, begin: Operand, size: Operand) -> list[Region]:
        starts, sizes = begin.ints(), size.ints()
        axes = resolve_axes(self.axes or range(len(starts)), x.rank)
        _require_equal_lengths(begin=starts, size=sizes, axes=axes)
        chosen = {
            axis: _span(x.shape, axis, start, x.shape[axis] - start if count == -1 else count)
            for axis, start, count in zip(axes, starts, sizes, strict=True)
        }
        return [_region(x.shape, chosen)]

    def infer(self, x: Operand, begin: Operand, size: Operand) -> list[TensorType]:
        return super().infer(x, begin, size)


@operator
class StridedSlice(Slicing):
    """TensorFlow's on (x, begin, end, strides); ONNX's Slice on (x, begin, end, axes, steps).

    Bit i of each mask is about entry i of `begin`. The ONNX form has no masks.
    """

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def regions(self, x: Operand, *bounds: Operand) -> list[Region]:
        return [self._resolve(x, *bounds)[0]]

    def infer(
        self,
        x: Operand,
        begin: Operand,
        end: Operand,
        strides_or_axes: Operand | None = None,
        steps: Operand | None = None,
    ) -> list[TensorType]:
        return [x.with_shape(self._resolve(x, begin, end, strides_or_axes, steps)[1])]

    def _resolve(self, x: Operand, *bounds: Operand | None) -> tuple[Region, Shape]:
        lists = [operand.ints() for operand in bounds if operand is not None]
        limits.rank.check(len(lists[0]), "the length of begin")
        if len(lists) < 4:
            return self._masked(x.shape, *lists)
        region = self._along_axes(x.shape, *lists)
        return region, tuple(map(count_of, region))

    @staticmethod
    def _along_axes(shape: Shape, begin: Shape, end: Shape, axes: Shape, steps: Shape) -> Region:
        axes = resolve_axes(axes or range(len(begin)), len(shape))
        steps = steps or (1,) * len(begin)
        _require_equal_lengths(begin=begin, end=end, axes=axes, steps=steps)
        chosen = {
            # Unlike Python, ONNX starts at the first element if told to start before it.
            axis: _stepped(shape[axis], larger(start, -shape[axis]), stop, step)
            for axis, start, stop, step in zip(axes, begin, end, steps, strict=True)
        }
        return _region(shape, chosen)

    def _masked(
        self, shape: Shape, begin: Shape, end: Shape, strides: Shape = ()
    ) -> tuple[Region, Shape]:
        strides = strides or (1,) * len(begin)
        _require_equal_lengths(begin=begin, end=end, strides=strides)
        unnamed = self._unnamed_axes(shape, len(begin))
        chosen: dict[int, range] = {}
        sizes: list[int] = []
        axis = 0
        for entry, (start, stop, stride) in enumerate(zip(begin, end, strides, strict=True)):
            bit = 1 << entry
            if self.ellipsis_mask & bit:
                sizes += shape[axis : axis + unnamed]
                axis += unnamed
            elif self.new_axis_mask & bit:
                sizes.append(1)
            elif self.shrink_axis_mask & bit:
                index = start + shape[axis] if start < 0 else start
                chosen[axis] = _span(shape, axis, 0 if self.begin_mask & bit else index, 1)
                axis += 1
            else:
                first = None if self.begin_mask & bit else start
                limit = None if self.end_mask & bit else stop
                chosen[axis] = _stepped(shape[axis], first, limit, stride)
                sizes.append(count_of(chosen[axis]))
                axis += 1
        return _region(shape, chosen), (*sizes, *shape[axis:])

    def _unnamed_axes(self, shape: Shape, entries: int) -> int:
        """How many axes are left for the ellipsis, or for the end if there is none."""
        used_bits = (1 << entries) - 1
        if (self.ellipsis_mask & used_bits).bit_count() > 1:
            raise BadAttribute(f"ellipsis_mask {self.ellipsis_mask} marks more than one entry")
        named = (used_bits & ~(self.ellipsis_mask | self.new_axis_mask)).bit_count()
        if named > len(shape):
            raise ShapeError(f"cannot slice {named} axes of {dims(shape)}")
        return len(shape) - named


@operator
class Crop(Slicing):
    """Cuts x to the second input's shape. A single offset applies to every axis from `axis` on."""

    axis: int = 0
    offsets: tuple[int, ...] = ()

    def regions(self, x: Operand, like: Operand) -> list[Region]:
        if like.rank != x.rank:
            raise ShapeError(f"cannot crop {dims(x.shape)} to {dims(like.shape)}")
        first = resolve_axis(self.axis, x.rank)
        if len(self.offsets) > x.rank - first:
            raise BadAttribute(f"offsets {dims(self.offsets)} from axis {first} overrun {x}")
        offsets = self.offsets * (x.rank - first) if len(self.offsets) == 1 else self.offsets
        starts = dict(enumerate(offsets, first))
        chosen = {
            axis: _span(x.shape, axis, starts.get(axis, 0), size)
            for axis, size in enumerate(like.shape)
        }
        return [_region(x.shape, chosen)]

    def infer(self, x: Operand, like: Operand) -> list[TensorType]:
        return super().infer(x, like)


@operator
class ReverseV2(Slicing):
    axis: tuple[int, ...] = ()

    def regions(self, x: Operand, axes: Operand | None = None) -> list[Region]:
        flipped = resolve_axes(self.axis if axes is None else axes.ints(), x.rank)
        return [_region(x.shape, {axis: between(x.shape[axis] - 1, -1, -1) for axis in flipped})]

    def infer(self, x: Operand, axes: Operand | None = None) -> list[TensorType]:
        return super().infer(x, axes)


class Splitting(Slicing):
    """Cuts one axis into a piece per output."""

    pieces: int = 0  # Not in the schema: the node's output count.

    def for_outputs(self, count: int) -> Operator:
        return self if count == self.pieces else self.replace(pieces=count)

    def _require_pieces(self, count: int) -> None:
        if self.pieces and count != self.pieces:
            raise ShapeError(f"it would give {count} pieces and has {self.pieces} outputs")

    @staticmethod
    def _between(shape: Shape, axis: int, bounds: Iterable[tuple[int, int]]) -> list[Region]:
        return [_region(shape, {axis: _span(shape, axis, a, b - a)}) for a, b in bounds]


@operator
class Split(Splitting):
    """One size may be -1, for the rest. Without sizes, only the last pieces may be shorter."""

    output_num: int = 0
    size_splits: tuple[int, ...] = ()
    axis: int = 0

    def regions(self, x: Operand, sizes: Operand | None = None) -> list[Region]:
        axis = resolve_axis(self.axis, x.rank)
        borders = self.borders(x.shape[axis], self.size_splits if sizes is None else sizes.ints())
        return self._between(x.shape, axis, itertools.pairwise(borders))

    def infer(self, x: Operand, sizes: Operand | None = None) -> list[TensorType]:
        return super().infer(x, sizes)

    def borders(self, length: int, sizes: Shape) -> list[int]:
        """Where each piece starts, and where the last one ends."""
        count = len(sizes) or self.output_num or self.pieces
        self._require_pieces(count)
        if not sizes:
            if count < 1:
                raise BadAttribute(f"output_num must be at least 1, not {count}")
            longest = divide_up(length, count)
            return [smaller(piece * longest, length) for piece in range(count + 1)]
        rest = length - sum(size for size in sizes if size != -1)
        filled = [rest if size == -1 else size for size in sizes]
        if sizes.count(-1) > 1 or any(size < 0 for size in filled) or sum(filled) != length:
            raise ShapeError(f"cannot split a length of {length} into {dims(sizes)}")
        return [0, *itertools.accumulate(filled)]


@operator
class SplitWithOverlap(Splitting):
    """Pieces in proportion to `ratio`, each then extended into its neighbours."""

    split_dim: int = 0
    number_split: int = 0
    ratio: tuple[int, ...] = ()
    extend_top: tuple[int, ...] = ()
    extend_bottom: tuple[int, ...] = ()

    def regions(self, x: Operand) -> list[Region]:
        axis = resolve_axis(self.split_dim, x.rank)
        self._require_pieces(len(self.ratio))
        _require_equal_lengths(
            ratio=self.ratio, extend_top=self.extend_top, extend_bottom=self.extend_bottom
        )
        total = sum(self.ratio)
        if total <= 0 or min(self.ratio) < 0:
            raise BadAttribute(f"ratio {dims(self.ratio)} must be positive")
        shares = itertools.accumulate(self.ratio, initial=0)
        borders = [divide_up(x.shape[axis] * share, total) for share in shares]
        starts = [a - top for a, top in zip(borders[:-1], self.extend_top, strict=True)]
        stops = [b + bottom for b, bottom in zip(borders[1:], self.extend_bottom, strict=True)]
        return self._between(x.shape, axis, zip(starts, stops, strict=True))

    def infer(self, x: Operand) -> list[TensorType]:
        return super().infer(x)


@operator
class Unstack(Splitting):
    axis: int = 0

    def regions(self, x: Operand) -> list[Region]:
        axis = resolve_axis(self.axis, x.rank)
        self._require_pieces(x.shape[axis])
        return self._between(x.shape, axis, itertools.pairwise(range(x.shape[axis] + 1)))

    def infer(self, x: Operand) -> list[TensorType]:
        count = len(self.regions(x))
        return [x.with_shape(without_axes(x.shape, [self.axis % x.rank]))] * count
