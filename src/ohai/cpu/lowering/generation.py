"""Tensors that are made from positions or by chance."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.integers import NUMBERS, arithmetic, counting, element_of, select
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import cast
from ohai.graph import dtypes
from ohai.ops.generation import OneHot, Range
from ohai.ops.random import RandomNormal, RandomStandardNormal, UniformReal
from ohai.ops.selection import Triangle
from ohai.ops.shapes import with_size


@lowers(Range)
def lower_range(b: FragmentBuilder, op: Range) -> None:
    out = b.output()
    if len(b.inputs) < 2 or out.dtype not in NUMBERS:
        raise NotNative
    tasks, per_task = b.split(out.size, 1)
    b.emit(
        "range",
        tasks,
        start=b.input(0, out.dtype),
        delta=b.input(2, out.dtype) if len(b.inputs) > 2 else None,
        out=out,
        count=out.size,
        per_task=per_task,
        element=element_of(out.dtype),
    )


@lowers(OneHot)
def lower_one_hot(b: FragmentBuilder, op: OneHot) -> None:
    indices, out = b.dense(b.input(0, None)), b.output()
    axis = op.axis % out.rank
    depth = out.shape[axis]
    if indices.dtype.kind == "f":
        indices, given = b.temporary(indices.shape, dtypes.INT64), indices
        cast(b, indices, given)
    indices = indices.reshaped(*with_size(out.shape, axis, 1))
    along_axis = with_size((1,) * out.rank, axis, depth)
    is_hot = b.temporary(out.shape, dtypes.BOOL)
    arithmetic(b, lib.INTEGER_EQUAL, is_hot, indices, counting(b, 0, depth).reshaped(*along_axis))
    if len(b.inputs) > 3:
        on, off = (b.input(position, None).reshaped() for position in (2, 3))
    else:
        off, on = (b.dense(b.input(2, None)).reshaped(2).at(index) for index in (0, 1))
        from_end = counting(b, -depth, depth).reshaped(*along_axis)
        is_hot_from_end = b.temporary(out.shape, dtypes.BOOL)
        arithmetic(b, lib.INTEGER_EQUAL, is_hot_from_end, indices, from_end)
        arithmetic(b, lib.INTEGER_MAXIMUM, is_hot, is_hot, is_hot_from_end)
    select(b, out, is_hot, on, off)


@lowers(Triangle)
def lower_triangle(b: FragmentBuilder, op: Triangle) -> None:
    """One flag for each diagonal says whether it is kept."""
    x = b.with_dense_rows(b.input(0, None))
    rows, columns = x.shape[-2:]
    edge = b.input(1, None).reshaped() if len(b.inputs) > 1 else b.table(0, dtypes.INT32)
    diagonals = counting(b, 1 - rows, rows + columns - 1)
    is_kept = b.temporary(diagonals.shape, dtypes.BOOL)
    low, high = (edge, diagonals) if op.upper else (diagonals, edge)
    arithmetic(b, lib.INTEGER_LESS_EQUAL, is_kept, low, high)
    by_element = is_kept.restrided((rows, columns), (-1, 1), rows - 1)
    select(b, b.output(), by_element, x, b.table(0, x.dtype))


@lowers(RandomNormal, RandomStandardNormal, UniformReal)
def lower_random(b: FragmentBuilder, op: RandomNormal | RandomStandardNormal | UniformReal) -> None:
    out, attributes = b.output(), op.attributes
    if op.seed or attributes.get("seed2") or out.dtype != dtypes.FLOAT32:
        raise NotNative  # A seed stands for the numbers of numpy's generator.
    tasks, per_task = b.split(out.size, 4, 2 * b.lanes)
    b.emit(
        "random",
        tasks,
        out=out,
        count=out.size,
        per_task=per_task,
        is_normal=not isinstance(op, UniformReal),
        mean=attributes.get("mean", 0),
        scale=attributes.get("scale", 1),
    )
