"""Reductions and running sums."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import clip, exp, log, reduce
from ohai.converter.algebra.movement import squeeze
from ohai.converter.algebra.pooling import global_pool
from ohai.converter.algebra.reshaping import reshape_like
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.attributes import ReduceMode
from ohai.ops.layout import TO_NHWC
from ohai.ops.pooling import AvgPoolFusion
from ohai.ops.reduction import CumSum, ReduceFusion

MODES = {
    "ReduceMean": ReduceMode.ReduceMean,
    "ReduceMax": ReduceMode.ReduceMax,
    "ReduceMin": ReduceMode.ReduceMin,
    "ReduceProd": ReduceMode.ReduceProd,
    "ReduceSum": ReduceMode.ReduceSum,
    "ReduceSumSquare": ReduceMode.ReduceSumSquare,
    "ReduceL1": ReduceMode.ReduceASum,
    "ReduceL2": ReduceMode.ReduceL2,
}


def _reduced(
    node: SourceNode, x: Tensor, mode: ReduceMode, axes: Tensor | None, keep: bool
) -> Tensor:
    axes = node.parameter("axes", axes)
    is_noop = node.get("noop_with_empty_axes")
    if axes is None or axes.is_empty:
        return reduce(x, mode, () if is_noop else range(x.rank), keep)
    if axes.data is None:
        count = len(axes.entries())  # It must be fixed, as an empty list means something else.
        shape = symbols.fresh_shape(x.rank if keep else x.rank - count)
        return node.builder.emit(ReduceFusion(mode=mode, keep_dims=keep), x, axes, shape=shape)
    listed = sorted(map(x.axis, axes.entries()))
    if mode == ReduceMode.ReduceMean and x.is_float and x.order == TO_NHWC and listed == [2, 3]:
        return squeeze(global_pool(x, AvgPoolFusion), () if keep else listed)
    return reduce(x, mode, listed, keep)


@rule(*MODES)
def reduction(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    numbers = x.cast(dtypes.FLOAT32) if x.dtype == dtypes.BOOL else x
    result = _reduced(node, numbers, MODES[node.op_type], axes, bool(node["keepdims"]))
    return result > 0 if x.dtype == dtypes.BOOL else result


@rule("ReduceLogSum")
def log_sum(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    sums = _reduced(node, x, ReduceMode.ReduceSum, axes, bool(node["keepdims"]))
    return log(sums.real()).cast(x.dtype)


@rule("ReduceLogSumExp")
def log_sum_exp(node: SourceNode, x: Tensor, axes: Tensor | None = None) -> Tensor:
    real = x.real()
    largest = float(np.finfo(real.dtype).max)
    # Shifted so that exp cannot overflow, by a finite amount so that infinities do not cancel.
    peak = clip(_reduced(node, real, ReduceMode.ReduceMax, axes, True), -largest, largest)
    sums = _reduced(node, exp(real - peak), ReduceMode.ReduceSum, axes, bool(node["keepdims"]))
    return (log(sums) + reshape_like(peak, sums)).cast(x.dtype)


@rule("CumSum")
def cumulative_sum(node: SourceNode, x: Tensor, axis: Tensor) -> Tensor:
    flags = {name: bool(node[name]) for name in ("exclusive", "reverse")}
    if axis.number is None:
        return x.plain().apply(CumSum(**flags), axis)
    return x.apply(CumSum(**flags), x.place(int(axis.number)))
