"""Folds along axes."""

from __future__ import annotations

import math
from collections.abc import Collection

from ohai._kernels import lib
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.integers import NUMBERS, arithmetic, converted, counting, element_of
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Function, apply, cast, copy, elementwise
from ohai.cpu.steps.views import View, memory_order
from ohai.graph import dtypes
from ohai.ops.attributes import ReduceMode
from ohai.ops.reduction import All, CumSum, ReduceFusion

_REDUCTIONS = {
    ReduceMode.ReduceMean: lib.REDUCTION_SUM,
    ReduceMode.ReduceMax: lib.REDUCTION_MAXIMUM,
    ReduceMode.ReduceAll: lib.REDUCTION_MINIMUM,
    ReduceMode.ReduceMin: lib.REDUCTION_MINIMUM,
    ReduceMode.ReduceProd: lib.REDUCTION_PRODUCT,
    ReduceMode.ReduceSum: lib.REDUCTION_SUM,
    ReduceMode.ReduceSumSquare: lib.REDUCTION_SUM_OF_SQUARES,
    ReduceMode.ReduceASum: lib.REDUCTION_SUM_OF_MAGNITUDES,
    ReduceMode.ReduceL2: lib.REDUCTION_SUM_OF_SQUARES,
}
# How the results of a first pass combine, where that differs from the pass itself.
_OF_PARTS = dict.fromkeys(
    (lib.REDUCTION_SUM_OF_SQUARES, lib.REDUCTION_SUM_OF_MAGNITUDES), lib.REDUCTION_SUM
)


@lowers(ReduceFusion)
def lower_reduce(b: FragmentBuilder, op: ReduceFusion) -> None:
    if b.inputs[0].dtype != dtypes.FLOAT32 or op.mode == ReduceMode.ReduceAll:
        _reduce_integers(b, op)
        return
    x, out, axes = b.input(0), b.output(), op.reduced_axes(*b.operands)
    scale = out.size / x.size if op.mode == ReduceMode.ReduceMean else 1
    reduce(b, out, x, axes, _REDUCTIONS[op.mode], scale)
    if op.mode == ReduceMode.ReduceL2:
        apply(b, Function(lib.FUNCTION_SQRT), out, out)
    if op.multiplier != 1:
        elementwise(b, lib.OPERATION_MULTIPLY, out, out, b.table(op.multiplier))


@lowers(All)
def lower_all(b: FragmentBuilder, op: All) -> None:
    _reduce_integers(b, ReduceFusion(mode=ReduceMode.ReduceAll))


def _reduce_integers(b: FragmentBuilder, op: ReduceFusion) -> None:
    x, out, axes = b.input(0, None), b.output(), op.reduced_axes(*b.operands)
    if op.mode == ReduceMode.ReduceAll:
        x = converted(b, x, dtypes.BOOL)
    if x.dtype.kind == "f" or op.mode == ReduceMode.ReduceL2 or op.multiplier != 1:
        raise NotNative
    is_mean = op.mode == ReduceMode.ReduceMean
    x = converted(b, x, dtypes.INT64 if is_mean or x.dtype.itemsize == 8 else dtypes.INT32)
    totals = out if out.dtype == x.dtype else b.temporary(out.shape, x.dtype)
    reduce(b, totals, x, axes, _REDUCTIONS[op.mode])
    if is_mean:
        count = counting(b, math.prod(x.shape[axis] for axis in axes), 1, dtypes.INT64)
        arithmetic(b, lib.INTEGER_DIVIDE, out, totals, count.reshaped())
    elif totals is not out:
        cast(b, out, totals)


@lowers(CumSum)
def lower_cumulative_sum(b: FragmentBuilder, op: CumSum) -> None:
    x = b.dense(b.input(0, None))
    if x.dtype not in NUMBERS:
        raise NotNative
    axis = b.operands[1].one_int() % x.rank
    outer, inner = math.prod(x.shape[:axis]), math.prod(x.shape[axis + 1 :])
    tasks, per_task = b.split(outer * inner, 2 * x.shape[axis])
    b.emit(
        "cumulative_sum",
        tasks,
        x=x,
        out=b.output(),
        outer=outer,
        length=x.shape[axis],
        inner=inner,
        per_task=per_task,
        element=element_of(x.dtype),
        exclusive=op.exclusive,
        reverse=op.reverse,
    )


def reduce(
    b: FragmentBuilder, out: View, x: View, axes: Collection[int], reduction: int, scale: float = 1
) -> None:
    """`out` is dense, with or without the reduced axes. `x` is read in the order it lies in."""
    order = memory_order(x)
    kept = [axis for axis in order if axis not in axes and x.shape[axis] > 1]
    result = out if kept == sorted(kept) else b.temporary((out.size,), x.dtype)
    source = b.dense(x.permuted(order))

    # Neighbours of one kind merge, which leaves kept and reduced groups in turn.
    groups: list[tuple[bool, int]] = []
    for axis in (axis for axis in order if x.shape[axis] > 1):
        size = groups.pop()[1] if groups and groups[-1][0] == (axis in axes) else 1
        groups.append((axis in axes, size * x.shape[axis]))
    sizes = [size for _, size in groups] + [1]
    passes = [at for at, (reduced, _) in enumerate(groups) if reduced] or [len(groups)]
    for at in reversed(passes):
        outer, length, inner = math.prod(sizes[:at]), sizes[at], math.prod(sizes[at + 1 :])
        is_last = at == passes[0]
        target = result if is_last else b.temporary((outer, inner), x.dtype)
        _fold(b, target, source, (outer, length, inner), reduction, scale if is_last else 1)
        source, sizes[at], reduction = target, 1, _OF_PARTS.get(reduction, reduction)
    if result is not out:
        arranged = result.reshaped(*(x.shape[axis] for axis in kept))
        arranged = arranged.permuted(sorted(range(len(kept)), key=kept.__getitem__))
        copy(b, out.reshaped(*arranged.shape), arranged)


def _fold(
    b: FragmentBuilder,
    out: View,
    x: View,
    shape: tuple[int, int, int],
    reduction: int,
    scale: float,
) -> None:
    outer, length, inner = shape
    multiple = 1 if inner == 1 else 4 * b.lanes
    tasks, per_task = b.split(outer * inner, length / 4 + (10 if inner == 1 else 0), multiple)
    is_float = x.dtype == dtypes.FLOAT32
    b.emit(
        "reduce" if is_float else "reduce_integers",
        tasks,
        x=x,
        out=out,
        outer=outer,
        length=length,
        inner=inner,
        per_task=per_task,
        reduction=reduction,
        **({"scale": scale} if is_float else {"wide": x.dtype == dtypes.INT64}),
    )
