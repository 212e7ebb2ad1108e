"""Joining, cutting and picking. Each works on a tensor in the order it is stored in."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.builder import GraphBuilder, leading_order
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import ShapeError
from ohai.graph import DType, Shape, dtypes
from ohai.ops import generation
from ohai.ops.attributes import PaddingMode
from ohai.ops.expanding import BroadcastTo, PadFusion, TileFusion
from ohai.ops.generation import ConstantOfShape
from ohai.ops.indexing import Gather
from ohai.ops.joining import Concat
from ohai.ops.reshaping import Squeeze, Unsqueeze
from ohai.ops.shapes import inverse, resolve_axes
from ohai.ops.slicing import ReverseV2, Split, StridedSlice

# A size or an index: a number, or a scalar that a run computes.
Size = Tensor | int

END = 2**31 - 1


def sizes(x: Tensor) -> Tensor:
    """The shape of `x`, as a vector."""
    stored = x.builder.emit(generation.Shape(), x.stored, shape=(x.rank,), dtype=dtypes.INT32)
    return stored if x.is_plain else gather(stored, inverse(x.order), 0)


def size(x: Tensor, axis: int) -> Tensor:
    return gather(sizes(x.stored), x.place(axis), 0)


def size_list(x: Tensor) -> list[Tensor]:
    return [size(x, axis) for axis in range(x.rank)]


def vector(builder: GraphBuilder, parts: Tensor | Sequence[Size]) -> Tensor:
    """Scalars and vectors, joined."""
    if isinstance(parts, Tensor):
        return parts
    if not parts:
        return builder.integers(())
    tensors = [builder.integers(part) for part in parts]
    return concat([x if x.rank else unsqueeze(x, [0]) for x in tensors], 0)


def dimensions(target: Tensor) -> Shape:
    """The shape that a vector of sizes describes."""
    return tuple(map(symbols.as_dimension, target.entries()))


def unsqueeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    axes = tuple(axes)
    if not axes:
        return x
    added = sorted(resolve_axes(axes, x.rank + len(axes)))
    kept = [axis for axis in range(x.rank + len(axes)) if axis not in added]
    order, shape = [kept[axis] for axis in x.order], list(x.stored.shape)
    for axis in added:
        order.insert(axis, axis)
        shape.insert(axis, 1)
    result = x.builder.emit(Unsqueeze(axis=tuple(added)), x.stored, shape=tuple(shape))
    return result.viewed(tuple(order))


def squeeze(x: Tensor, axes: Iterable[int]) -> Tensor:
    dropped = resolve_axes(axes, x.rank)
    if not dropped:
        return x
    shape = tuple(x.shape[axis] for axis in x.order if axis not in dropped)
    places = tuple(sorted(map(x.place, dropped)))
    result = x.builder.emit(Squeeze(axis=places), x.stored, shape=shape)
    return result.viewed(order_without(x.order, dropped))


def order_without(order: Shape, dropped: Sequence[int]) -> Shape:
    kept = [axis for axis in order if axis not in dropped]
    return tuple(sorted(kept).index(axis) for axis in kept)


def along(values: Tensor, axis: int, rank: int) -> Tensor:
    """`values`, to broadcast with its first axis at `axis` of a tensor of `rank`."""
    return unsqueeze(values, range(values.rank, rank - axis))


def concat(parts: Sequence[Tensor], axis: int) -> Tensor:
    parts = [x for x in parts if x.shape[x.axis(axis)] != 0] or parts[:1]
    first = parts[0]
    if len(parts) == 1:
        return first
    # A cache that the model takes and gives back is far larger than what is added to it.
    caches = [x for x in parts if x.value in x.builder.main.inputs and x.shape[x.axis(axis)] < 0]
    axis, order = first.axis(axis), leading_order(caches or parts)
    across = list(zip(*(x.shape for x in parts), strict=True))
    shape = [symbols.total(s) if i == axis else max(s) for i, s in enumerate(across)]
    stored = [x.transpose(order) for x in parts]
    stored_shape = tuple(shape[i] for i in order)
    joined = first.builder.emit(Concat(axis=order.index(axis)), *stored, shape=stored_shape)
    return joined.viewed(order)


def stack(parts: Sequence[Tensor], axis: int) -> Tensor:
    return concat([unsqueeze(x, [axis]) for x in parts], axis)


def split(x: Tensor, lengths: Sequence[int], axis: int) -> list[Tensor]:
    if len(lengths) == 1:
        return [x]
    if 0 in lengths:  # Devices split off no empty piece.
        filled = iter(split(x, [length for length in lengths if length] or [0], axis))
        return [next(filled) if length else cut(x, axis, 0, 0) for length in lengths]
    place = x.place(axis)
    results = [(x.dtype, symbols.replaced(x.stored.shape, place, n)) for n in lengths]
    pieces = x.builder.emit_many(
        Split(axis=place, output_num=len(lengths), size_splits=(*lengths,)), [x.stored], results
    )
    return [piece.viewed(x.order) for piece in pieces]


def strided_slice(
    x: Tensor,
    starts: Tensor | Sequence[Size],
    ends: Tensor | Sequence[Size],
    axes: Sequence[int],
    steps: Tensor | Sequence[Size],
) -> Tensor:
    starts, ends, steps = (vector(x.builder, bounds) for bounds in (starts, ends, steps))
    places = [x.place(axis) for axis in axes]
    shape = list(x.stored.shape)
    for place, *bounds in zip(places, *map(_bounds, (starts, ends, steps)), strict=True):
        shape[place] = _sliced_length(shape[place], *bounds)
    if tuple(shape) == x.stored.shape and set(steps.entries()) <= {1}:
        return x
    if len(places) == 1 and shape[places[0]] == 0:  # Devices crash on bounds that cross.
        starts, ends, steps = (x.builder.integers([number]) for number in (0, 0, 1))
    sliced = x.builder.emit(StridedSlice(), x.stored, starts, ends, places, steps, shape=(*shape,))
    return sliced.viewed(x.order)


def _bounds(bounds: Tensor) -> Shape:
    if bounds.data is None:
        return bounds.entries()
    return tuple(max(-END, min(bound, END)) for bound in bounds.entries())


def _sliced_length(length: int, start: int, end: int, step: int) -> int:
    if (start, step) == (0, 1) and end in (END, length):
        return length
    if length < 0 or min(start, end, step) <= symbols.UNKNOWN:
        return symbols.fresh()
    # Unlike Python, a backward slice that starts before the first element starts at it.
    return len(range(length)[max(start, -length) : end : step])


def cut(x: Tensor, axis: int, start: Size, end: Size = END, step: Size = 1) -> Tensor:
    return strided_slice(x, [start], [end], [axis], [step])


def flip(x: Tensor, axis: int) -> Tensor:
    return x.apply(ReverseV2(axis=(x.place(axis),)))


def gather(x: Tensor, indices: Tensor | int | Sequence[int], axis: int) -> Tensor:
    indices, axis = x.builder.integers(indices), x.axis(axis)
    if x.data is not None:
        if x.order == (1, 0):
            x.builder.tables[x.value] = x.plain()
        x = x.plain()
    if indices.data is not None and (length := x.shape[axis]) >= 0:
        outside = indices.data[(indices.data < -length) | (indices.data >= length)]
        if outside.size:
            raise ShapeError(f"index {outside[0]} is outside an axis of {length}")
    place = x.place(axis)
    shape = symbols.replaced(x.stored.shape, place, *indices.shape)
    shifted = tuple(i if i < axis else i + indices.rank - 1 for i in x.order)
    order = symbols.replaced(shifted, place, *range(axis, axis + indices.rank))
    return x.builder.emit(Gather(), x.stored, indices, [place], shape=shape).viewed(order)


def pad(
    x: Tensor,
    widths: Sequence[tuple[Size, Size]],
    value: Tensor | float = 0,
    mode: PaddingMode = PaddingMode.CONSTANT,
) -> Tensor:
    """`widths` has a pair for each axis, and none is negative."""
    paddings = vector(x.builder, [width for axis in x.order for width in widths[axis]])
    added = dimensions(paddings)
    if not any(added):
        return x
    if x.dtype == dtypes.BOOL:
        return pad(x.real(), widths, x.like(value).real(), mode) > 0
    if x.dtype == dtypes.INT32 and mode == PaddingMode.CONSTANT:  # Devices pad only floats.
        return _between_fillers(x, widths, x.like(value))
    shape = tuple(map(symbols.total, zip(x.stored.shape, added[::2], added[1::2], strict=True)))
    value = x.like(value)
    filler = [] if value.number == 0 or mode != PaddingMode.CONSTANT else [value]
    padded = x.builder.emit(PadFusion(padding_mode=mode), x.stored, paddings, *filler, shape=shape)
    return padded.viewed(x.order)


def _between_fillers(x: Tensor, widths: Sequence[tuple[Size, Size]], value: Tensor) -> Tensor:
    for axis, pair in enumerate(widths):
        lengths: list[Size] = [*size_list(x)]
        before, after = (expand(value, [*lengths[:axis], n, *lengths[axis + 1 :]]) for n in pair)
        x = concat([before, x, after], axis)
    return x


def expand(x: Tensor, target: Tensor | Sequence[Size]) -> Tensor:
    target = vector(x.builder, target)
    shape = symbols.broadcast(x.shape, dimensions(target))
    if shape == x.shape:
        return x
    x = unsqueeze(x, range(len(shape) - x.rank))
    target = vector(x.builder, [*[1] * (x.rank - target.shape[0]), target])
    stored_target = target if x.is_plain else gather(target, x.order, 0)
    stored_shape = tuple(shape[axis] for axis in x.order)
    result = x.builder.emit(BroadcastTo(), x.stored, stored_target, shape=stored_shape)
    return result.viewed(x.order)


def tile(x: Tensor, repeats: Tensor) -> Tensor:
    counts = dimensions(repeats)
    shape = tuple(map(symbols.product, zip(x.shape, counts, strict=True)))
    if shape == x.shape:
        return x
    return x.builder.emit(TileFusion(dims=tuple(range(x.rank))), x, repeats, shape=shape)


def full(
    builder: GraphBuilder, target: Tensor | Sequence[Size], number: float, dtype: DType
) -> Tensor:
    target = vector(builder, target)
    if dtype not in (dtypes.FLOAT32, dtypes.INT32) or float(np.float32(number)) != number:
        return expand(builder.constant(np.array(number, dtype)), target)
    return builder.emit(
        ConstantOfShape(data_type=dtypes.to_id(dtype), value=(float(number),)),
        target,
        shape=dimensions(target),
        dtype=dtype,
    )


def arange(start: Size, limit: Tensor, step: Size = 1) -> Tensor:
    start, step = limit.like(start), limit.like(step)
    counts_up = (start.number, step.number) == (0, 1) and limit.trace is not None
    shape = dimensions(limit) if counts_up else symbols.fresh_shape(1)
    return limit.builder.emit(generation.Range(), start, limit, step, shape=shape)


def positions(x: Tensor, axis: int) -> Tensor:
    """Each element's index along `axis`, to broadcast against `x`."""
    return along(arange(0, size(x, axis)), x.axis(axis), x.rank)
