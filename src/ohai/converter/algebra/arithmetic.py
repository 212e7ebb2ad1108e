"""Functions of numbers, reductions and matrix products."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.movement import along, expand, order_without, sizes, squeeze, unsqueeze
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import ShapeError
from ohai.graph import dtypes
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import Maximum, Minimum, ScaleFusion
from ohai.ops.attributes import ActivationType, ReduceMode
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reduction import ReduceFusion
from ohai.ops.selection import ArgExtreme, ArgMaxFusion, Where
from ohai.ops.shapes import resolve_axes
from ohai.ops.unary import ExpFusion, Floor, Log, Sqrt
from ohai.support.text import dims


def activation(x: Tensor, kind: ActivationType, **attributes: Any) -> Tensor:
    return x.apply(Activation(activation_type=kind, **attributes))


def exp(x: Tensor) -> Tensor:
    return x.apply(ExpFusion())


def log(x: Tensor) -> Tensor:
    return x.apply(Log())


def sqrt(x: Tensor) -> Tensor:
    return x.apply(Sqrt())


def floor(x: Tensor) -> Tensor:
    return x.apply(Floor())


def tanh(x: Tensor) -> Tensor:
    return activation(x, ActivationType.TANH)


def sigmoid(x: Tensor) -> Tensor:
    return activation(x, ActivationType.SIGMOID)


def maximum(a: Tensor, b: Tensor | float) -> Tensor:
    return a.combine(Maximum(), b)


def minimum(a: Tensor, b: Tensor | float) -> Tensor:
    return a.combine(Minimum(), b)


def reversed_order(x: Tensor) -> Tensor:
    """A map that turns the order of numbers round, and is its own inverse."""
    if x.is_float:
        return -x
    bounds = np.iinfo(x.dtype)
    return (bounds.min + bounds.max) - x


def clip(x: Tensor, low: Tensor | float, high: Tensor | float) -> Tensor:
    low, high = x.like(low), x.like(high)
    least, most = low.number, high.number
    if x.dtype == dtypes.FLOAT32 and least is not None and most is not None and least < most:
        if least == 0 and most in (6, math.inf):
            return activation(x, ActivationType.RELU6 if most == 6 else ActivationType.RELU)
        # As HARD_TANH's lower bound, the least normal float means that there is none.
        if least != 2.0**-126:
            return activation(x, ActivationType.HARD_TANH, min_val=least, max_val=most)
    return minimum(maximum(x, low), high)


def where(condition: Tensor, chosen: Tensor | float, other: Tensor) -> Tensor:
    chosen = other.like(chosen)
    if (known := condition.number) is not None:
        picked = chosen if known else other
        if picked.shape == symbols.broadcast(condition.shape, chosen.shape, other.shape):
            return picked
    # Devices select only among scalars and tensors of one shape.
    (condition, *choices), order = other.builder.align(condition, chosen, other)
    for choice in choices:
        condition = expand(condition.plain(), sizes(choice))
    choices = [
        expand(x, sizes(condition)) if x.number is None else squeeze(x, range(x.rank))
        for x in choices
    ]
    return other.builder.emit(Where(), condition, *choices, dtype=other.dtype).viewed(order)


def scale(x: Tensor, factor: Tensor, offset: Tensor, axis: int) -> Tensor:
    """`x * factor + offset`, where the two start at `axis`."""
    if factor.rank == 1 and factor.shape == offset.shape:
        return x.apply(ScaleFusion(axis=x.place(axis)), factor, offset)
    return x * along(factor, axis, x.rank) + along(offset, axis, x.rank)


def reduce(x: Tensor, mode: ReduceMode, axes: Iterable[int], keep: bool = False) -> Tensor:
    axes = resolve_axes(axes, x.rank)
    if not axes:
        return reduce(unsqueeze(x, [0]), mode, [0])
    if mode in (ReduceMode.ReduceASum, ReduceMode.ReduceSumSquare):
        # Devices work these out in the input's own memory, which spoils it for other readers.
        return total(abs(x) if mode == ReduceMode.ReduceASum else x * x, axes, keep)
    places = sorted(map(x.place, axes))
    if mode == ReduceMode.ReduceMax and x.is_float and set(x.stored.shape[places[0] + 1 :]) - {1}:
        # Across an outer axis, x86 devices give no maximum below 0. Their minimum is right.
        return -reduce(-x, ReduceMode.ReduceMin, axes, keep)
    kept = [
        1 if i in places else n for i, n in enumerate(x.stored.shape) if keep or i not in places
    ]
    result = x.builder.emit(
        ReduceFusion(mode=mode, keep_dims=keep), x.stored, places, shape=tuple(kept)
    )
    return result.viewed(x.order if keep else order_without(x.order, axes))


def total(x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    return reduce(x, ReduceMode.ReduceSum, axes, keep)


def mean(x: Tensor, axes: Iterable[int], keep: bool = False) -> Tensor:
    return reduce(x, ReduceMode.ReduceMean, axes, keep)


def arg_best(x: Tensor, axis: int, best: type[ArgExtreme] = ArgMaxFusion) -> Tensor:
    """The index of the first greatest or least element along `axis`, which is kept."""
    place = x.place(axis)
    shape = symbols.replaced(x.stored.shape, place, 1)
    return x.apply(best(axis=place, top_k=1, keep_dims=True), shape=shape, dtype=dtypes.INT32)


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """As numpy's. An operand that is stored with its last two axes swapped is read that way."""
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, [0]), b), [-1 if b.rank == 1 else -2])
    if b.rank == 1:
        return squeeze(matmul(a, unsqueeze(b, [1])), [-1])
    depths = a.shape[-1], b.shape[-2]
    if symbols.is_static(depths) and depths[0] != depths[1]:
        left, right = (dims(symbols.declared(x.shape)) for x in (a, b))
        raise ShapeError(f"cannot multiply {left} by {right}")
    swap_a, swap_b = (x.order[-1] == x.rank - 2 for x in (a, b))
    return a.builder.emit(
        MatMulFusion(transpose_a=swap_a, transpose_b=swap_b),
        a.move(-1, -2) if swap_a else a,
        b.move(-1, -2) if swap_b else b,
        shape=(*symbols.broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]),
    )
