"""Reductions and running sums."""

from __future__ import annotations

from ohai.converter.algebra.arithmetic import reduce
from ohai.converter.algebra.movement import squeeze
from ohai.converter.algebra.pooling import global_pool
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.attributes import ReduceMode
from ohai.ops.layout import TO_NHWC
from ohai.ops.pooling import AvgPoolFusion
from ohai.ops.reduction import CumSum

_MODES = {
    "MEAN": ReduceMode.ReduceMean,
    "REDUCE_ALL": ReduceMode.ReduceMin,
    "REDUCE_ANY": ReduceMode.ReduceMax,
    "REDUCE_MAX": ReduceMode.ReduceMax,
    "REDUCE_MIN": ReduceMode.ReduceMin,
    "REDUCE_PROD": ReduceMode.ReduceProd,
    "SUM": ReduceMode.ReduceSum,
}


@rule(*_MODES)
def reduction(node: SourceNode, x: Tensor, axes: Tensor) -> Tensor:
    listed, keep = sorted(set(map(x.axis, axes.ints("the axes")))), bool(node["keep_dims"])
    if not listed:
        return x
    if x.dtype == dtypes.BOOL:
        return reduce(x.real(), _MODES[node.kind], listed, keep) > 0
    if node.kind == "MEAN" and x.is_float and x.is_plain and (x.rank, listed) == (4, [1, 2]):
        pooled = global_pool(x.viewed(TO_NHWC), AvgPoolFusion).transpose(TO_NHWC)
        return squeeze(pooled, () if keep else listed)
    return reduce(x, _MODES[node.kind], listed, keep)


@rule("CUMSUM")
def cumulative_sum(node: SourceNode, x: Tensor, axis: Tensor) -> Tensor:
    op = CumSum(exclusive=bool(node["exclusive"]), reverse=bool(node["reverse"]))
    return x.apply(op, x.place(*axis.ints("the axis")))
