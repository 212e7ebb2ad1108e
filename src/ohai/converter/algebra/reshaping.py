"""Reshapes, with constant targets where there are any, and without transposing first."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence

from ohai.converter.algebra import symbols
from ohai.converter.algebra.movement import Size, dimensions, gather, size_list, sizes, vector
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import ShapeError
from ohai.graph import Shape
from ohai.ops.reshaping import Reshape
from ohai.support.text import dims


def reshape(x: Tensor, target: Tensor | Sequence[Size], zero_copies: bool = False) -> Tensor:
    """`zero_copies` says that a 0 in `target` stands for the size that `x` has there."""
    target = vector(x.builder, target)
    if not symbols.is_static(target.shape):
        return x.builder.emit(Reshape(), x if zero_copies else _flat(x), target, shape=None)
    if x.stored_shape is None:
        shape = tuple(size or symbols.fresh() for size in dimensions(target))
        is_safe = zero_copies or len(_possible_zeros(target)) < 2
        return x.builder.emit(Reshape(), x if is_safe else _flat(x), target, shape=shape)
    entries = target.entries()
    if zero_copies:
        entries = tuple(entry or x.shape[axis] for axis, entry in enumerate(entries))
    shape = _resolved(x.shape, entries)
    if shape == x.shape:
        return x
    order = None if x.is_plain or x.is_empty else _order_after(x, shape)
    if order is not None:
        stored_shape = tuple(shape[axis] for axis in order)
        if (constant := _constant_target(x.stored.shape, stored_shape)) is not None:
            return _reshaped(x.stored, constant, stored_shape).viewed(order)
        if entries == target.entries() and symbols.UNKNOWN not in entries:  # So no 0 is moved.
            return _reshaped(x.stored, gather(target, order, 0), stored_shape).viewed(order)
    # The source's own constant is kept: its 0 and -1 let a fixed batch size be changed.
    if (target.data is None or x.is_empty) and (constant := _constant_target(x.shape, shape)):
        return _reshaped(x.plain(), constant, shape)
    return _reshaped(x.plain(), target, shape, zero_copies)


def _reshaped(x: Tensor, target: Tensor | Shape, shape: Shape, zero_copies: bool = False) -> Tensor:
    original = x.builder.before_reshape.get(x.value, x)
    if shape == original.shape:
        return original
    target = x.builder.integers(target)
    if not zero_copies and _may_copy_wrongly(x.shape, target, shape):
        x = _flat(x)
    result = x.builder.emit(Reshape(), x, target, shape=shape)
    if result.data is None:
        x.builder.before_reshape[result.value] = original
    return result


def _possible_zeros(target: Tensor) -> list[int]:
    entries = target.entries()
    if -1 in entries:  # It could not be worked out beside a size of 0.
        return []
    return [axis for axis, entry in enumerate(entries) if entry == 0 or entry <= symbols.UNKNOWN]


def _may_copy_wrongly(source: Shape, target: Tensor, shape: Shape) -> bool:
    """The primitive reads 0 as "copy" unless the count is then wrong, which a second 0 hides."""
    zeros = _possible_zeros(target)
    is_misread = any(axis < len(source) and source[axis] != shape[axis] for axis in zeros)
    return is_misread and len(zeros) > 1 and len(source) > 1


def _flat(x: Tensor) -> Tensor:
    """With one axis. If a target holds a 0, so does this shape, and copying it does no harm."""
    count = symbols.product(x.shape) if x.has_rank else symbols.fresh()
    return x.builder.emit(Reshape(), x, [-1], shape=(count,))


def reshape_like(x: Tensor, model: Tensor) -> Tensor:
    return reshape(x, sizes(model))


def merge(x: Tensor, *counts: int) -> Tensor:
    """Merge runs of axes, `counts[i]` of them into axis i."""
    lengths = iter(size_list(x))
    return reshape(x, [element_count(x, [next(lengths) for _ in range(n)]) for n in counts])


def element_count(x: Tensor, lengths: Sequence[Tensor]) -> Tensor:
    return functools.reduce(Tensor.__mul__, lengths) if lengths else x.builder.integers(1)


def scalar(x: Tensor) -> Tensor:
    return reshape(x, [])


def _resolved(source: Shape, entries: Shape) -> Shape:
    """The shape that `entries` give to a tensor of the shape `source`."""
    if any(symbols.UNKNOWN < entry < -1 for entry in entries) or entries.count(-1) > 1:
        raise ShapeError(f"{dims(entries)} is not a shape")
    open_axes = [axis for axis, entry in enumerate(entries) if entry in (-1, symbols.UNKNOWN)]
    if len(open_axes) != 1:
        shape = tuple(map(symbols.as_dimension, entries))
    else:
        others = symbols.replaced(entries, open_axes[0])
        shape = symbols.replaced(entries, open_axes[0], _quotient(source, others))
    if symbols.is_static(source + shape) and math.prod(source) != math.prod(shape):
        raise ShapeError(f"cannot reshape {dims(source)} to {dims(entries)}")
    return shape


def _quotient(whole: Shape, part: Shape) -> int:
    above, below = (Counter(size for size in shape if size < 0) for shape in (whole, part))
    top, bottom = (math.prod(size for size in shape if size >= 0) for shape in (whole, part))
    if below - above or bottom == 0:
        return symbols.fresh()
    left = list((above - below).elements())
    return symbols.fresh() if left and top % bottom else symbols.product([*left, top // bottom])


def _constant_target(source: Shape, shape: Shape) -> Shape | None:
    """`shape` in the terms of the primitive, where 0 copies a size and one may be -1."""
    if symbols.is_static(shape):
        return shape
    target = symbols.declared(shape)
    if target.count(-1) > 1:
        copied = [
            size < 0 and source[axis : axis + 1] == (size,) for axis, size in enumerate(shape)
        ]
        target = tuple(0 if copy else size for copy, size in zip(copied, target, strict=True))
    return target if target.count(-1) <= 1 and 0 not in shape else None


def _order_after(x: Tensor, shape: Shape) -> Shape | None:
    """The order in which `x`'s memory holds its reshape, if there is one."""
    stored = [axis for axis in x.order if x.shape[axis] != 1]
    runs = []
    for sources, targets in _groups(x.shape, shape):
        start = stored.index(sources[0]) if sources else len(stored)
        if stored[start : start + len(sources)] != sources:
            return None
        runs.append((start, targets))
    order = [axis for _, targets in sorted(runs) for axis in targets]
    for axis, size in enumerate(shape):
        if size == 1:
            order.insert(axis, axis)
    return tuple(order)


def _groups(source: Shape, shape: Shape) -> list[tuple[list[int], list[int]]]:
    """Runs of axes that hold the same elements before and after. Axes of 1 are left out."""
    before, after = ([i for i, size in enumerate(s) if size != 1] for s in (source, shape))
    groups = []
    while counts := _common_run([source[i] for i in before], [shape[i] for i in after]):
        groups.append((before[: counts[0]], after[: counts[1]]))
        del before[: counts[0]], after[: counts[1]]
    while counts := _common_run([source[i] for i in before[::-1]], [shape[i] for i in after[::-1]]):
        groups.append((before[-counts[0] :], after[-counts[1] :]))
        del before[-counts[0] :], after[-counts[1] :]
    return [*groups, (before, after)]


def _common_run(first: list[int], second: list[int]) -> tuple[int, int] | None:
    """How many sizes to take from the front of each for equal products, if that can be known."""
    taken = given = 1
    while taken <= len(first) and given <= len(second):
        have, want = symbols.product(first[:taken]), symbols.product(second[:given])
        if have == want:
            return taken, given
        if min(have, want) <= 0:
            break
        taken, given = (taken + 1, given) if have < want else (taken, given + 1)
    return None
