"""Functions of numbers, reductions and matrix products."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.movement import (
    along,
    expand,
    order_without,
    pad,
    sizes,
    squeeze,
    unsqueeze,
)
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import ShapeError
from ohai.graph import DType, dtypes
from ohai.ops.activation import Activation, PReLUFusion
from ohai.ops.arithmetic import Maximum, Minimum, PowFusion, ScaleFusion
from ohai.ops.attributes import ActivationType, ReduceMode
from ohai.ops.layout import TO_NHWC
from ohai.ops.matmul import MatMulFusion
from ohai.ops.reduction import ReduceFusion
from ohai.ops.selection import ArgExtreme, ArgMaxFusion, TopKFusion, Where
from ohai.ops.shapes import resolve_axes
from ohai.ops.unary import Cast, ExpFusion, Floor, Log, Sqrt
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


def power(x: Tensor, exponent: Tensor) -> Tensor:
    if exponent.is_float and not x.is_float:
        return power(x.cast(exponent.dtype), exponent).cast(x.dtype)
    exponent = exponent.cast(x.dtype)
    if exponent.rank > x.rank or not set(exponent.shape) <= {1}:
        # A device takes one exponent, or one for each element.
        (x, exponent), order = x.builder.align(x, exponent)
        x = expand(x.plain(), sizes(exponent))
        return x.builder.emit(PowFusion(), x, expand(exponent, sizes(x))).viewed(order)
    if exponent.number == 2:
        return x * x
    if exponent.number == 0.5:
        return sqrt(x)
    return x.combine(PowFusion(), exponent)


def equal(a: Tensor, b: Tensor) -> Tensor:
    """Devices compare only numbers."""
    if a.dtype == dtypes.BOOL:
        return (a & b) | ~(a | b)
    return a.equals(b)


def sign(x: Tensor) -> Tensor:
    signs = where(x > 0, 1, x)
    return signs if x.dtype.kind == "u" else where(x < 0, -1, signs)


def converted(x: Tensor, dtype: DType) -> Tensor:
    """A cast that the source asks for."""
    if dtype == x.dtype == dtypes.INT32 and x.builder.integer_bits == 32 and not x.is_int32:
        # It marks where int64 is cut to int32, and is dropped if that was never computed wide.
        return x.apply(Cast(), [dtypes.to_id(dtype)])
    return x.cast(dtype)


def prelu(x: Tensor, slope: Tensor) -> Tensor:
    """The primitive takes a slope for each channel of an image, which is its axis 1 here."""
    if x.is_float and slope.number is not None:
        return activation(x, ActivationType.LEAKY_RELU, alpha=slope.number)
    if (
        x.is_float
        and x.order == TO_NHWC
        and slope.shape in ((x.shape[1], 1, 1), (1, x.shape[1], 1, 1))
    ):
        return x.apply(PReLUFusion(), reshape(slope, [-1]))
    return maximum(x, 0) + minimum(x, 0) * slope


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


def top_k(x: Tensor, k: Tensor) -> list[Tensor]:
    """The greatest elements along the last axis, in order, and their indices."""
    shape = (*x.shape[:-1], symbols.as_dimension(*k.entries()))
    op = TopKFusion(axis=x.rank - 1, sorted=True, largest=1)
    return x.builder.emit_many(op, [x, k], [(x.dtype, shape), (dtypes.INT32, shape)])


def true_places(x: Tensor) -> Tensor:
    """A row of coordinates for each element that is not zero."""
    shape = (symbols.fresh(), x.rank)
    return x.builder.emit(Where(), x.cast(dtypes.BOOL), shape=shape, dtype=dtypes.INT32)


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
    if b.is_plain and b.value in b.builder.tables:  # Tied weights are then stored once.
        b = b.builder.tables[b.value].transpose((1, 0))
    if b.order == (1, 0) and b.value in b.builder.uncut:  # Only whole blocks stay packed.
        depth, b = b.shape[0], b.builder.uncut[b.value].transpose((1, 0))
        a = pad(a, [(0, 0)] * (a.rank - 1) + [(0, b.shape[0] - depth)])
    swap_a, swap_b = (x.order[-1] == x.rank - 2 for x in (a, b))
    return a.builder.emit(
        MatMulFusion(transpose_a=swap_a, transpose_b=swap_b),
        a.move(-1, -2) if swap_a else a,
        b.move(-1, -2) if swap_b else b,
        shape=(*symbols.broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]),
    )
