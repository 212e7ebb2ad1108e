"""Tensors that are made from positions or from one value."""

from __future__ import annotations

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.integers import NUMBERS, arithmetic, counting, element_of, select
from ohai.cpu.lowering.shared.views import give_view
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import cast
from ohai.graph import Operator, dtypes
from ohai.ops.generation import ConstantOfShape, Fill, FilledLike, OneHot, Range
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


@lowers(Fill, FilledLike, ConstantOfShape)
def lower_fill(b: FragmentBuilder, op: Operator) -> None:
    result = b.types[0]
    if isinstance(op, Fill):
        value = b.input(0, None)
        if value.size != 1 or value.dtype != result.dtype or b.operands[1].ints() != result.shape:
            raise NotNative
    else:
        like = np.ones((), result.dtype) if isinstance(op, FilledLike) else np.ones(1, np.int32)
        value = b.table(op.reference(like), result.dtype)
    give_view(b, value.reshaped().broadcast(result.shape))
