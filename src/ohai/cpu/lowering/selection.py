"""Choices of elements, by their values or by a condition."""

from __future__ import annotations

import math

from ohai._kernels import lib
from ohai.cpu.lowering.indexing import index_elements
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared import integers
from ohai.cpu.lowering.shared.elementwise import arranged
from ohai.cpu.lowering.shared.integers import arithmetic, counting, select
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import cast, copy
from ohai.cpu.steps.views import View, memory_order
from ohai.graph import Operator, dtypes
from ohai.ops.selection import ArgExtreme, MaskedFill, Select, TopKFusion, Triangle, Where
from ohai.ops.shapes import inverse, with_size

_LONGEST = (1 << 31) - 1


@lowers(ArgExtreme)
def lower_extreme(b: FragmentBuilder, op: ArgExtreme) -> None:
    outputs = [b.output(index) for index in range(len(b.types))]
    indices, values = (None, outputs[0]) if op.out_max_value else [*outputs, None][:2]
    _choose(b, indices, values, op.axis, op.top_k, op.largest, ranked=True)


@lowers(TopKFusion)
def lower_top(b: FragmentBuilder, op: TopKFusion) -> None:
    values, indices = b.output(), b.output(1) if len(b.types) > 1 else None
    _choose(b, indices, values, op.axis, values.shape[op.axis], largest=True, ranked=op.sorted)


def _choose(
    b: FragmentBuilder,
    indices: View | None,
    values: View | None,
    axis: int,
    count: int,
    largest: bool,
    ranked: bool,
) -> None:
    """The input is read in the order that it lies in."""
    x = b.input(0, None)
    axis %= x.rank
    if x.dtype.itemsize > 4 or x.shape[axis] > _LONGEST:
        raise NotNative
    order, shape = memory_order(x), with_size(x.shape, axis, count)
    source, along = b.dense(x.permuted(order)), order.index(axis)
    if source.dtype not in (dtypes.FLOAT32, dtypes.INT32):
        wide = dtypes.FLOAT32 if source.dtype.kind == "f" else dtypes.INT32
        source, narrow = b.temporary(source.shape, wide), source
        cast(b, source, narrow)
    if indices is not None and order == sorted(order):
        places = indices.reshaped(*shape)
    else:
        places = b.temporary(with_size(source.shape, along, count), dtypes.INT32)
    outer, inner = math.prod(source.shape[:along]), math.prod(source.shape[along + 1 :])
    tasks, per_task = b.split(outer * inner, x.shape[axis] / 2 + 20 * count)
    b.emit(
        "best",
        tasks,
        x=source,
        out=places,
        heap=b.scratch((count,), dtypes.INT64),
        outer=outer,
        length=x.shape[axis],
        inner=inner,
        per_task=per_task,
        count=count,
        is_float=source.dtype == dtypes.FLOAT32,
        largest=largest,
        ranked=ranked,
    )
    places = places.permuted(inverse(order))
    if indices is not None:
        copy(b, indices.reshaped(*shape), places)
    if values is not None:
        index_elements(b, values.reshaped(*shape), places, x, axis)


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


@lowers(Where, Select, MaskedFill)
def lower_choice(b: FragmentBuilder, op: Operator) -> None:
    dtype = b.types[0].dtype
    if len(b.inputs) != 3:
        raise NotNative
    positions = (1, 2, 0) if isinstance(op, MaskedFill) else (0, 1, 2)
    wanted = zip(positions, (dtypes.BOOL, dtype, dtype), strict=True)
    inputs = [b.input(position, kind) for position, kind in wanted]
    inputs = [x.reshaped() if x.size == 1 else x for x in inputs]
    if b.operands[0].size == 1 and isinstance(op, Select) and b.operands[1] != b.operands[2]:
        raise NotNative  # It picks a whole tensor, and they differ in shape.
    out, if_set, if_clear, condition = arranged(b, inputs[1], inputs[2], inputs[0])
    integers.select(b, out, condition, if_set, if_clear)
