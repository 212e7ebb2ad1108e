"""Operators that choose elements, or tell where some are."""

from __future__ import annotations

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import arg_best, top_k, true_places, where
from ohai.converter.algebra.movement import along, squeeze
from ohai.converter.algebra.reshaping import scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.arithmetic import require_one_type
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, Unique


@rule("ARG_MAX", "ARG_MIN")
def arg(node: SourceNode, x: Tensor, axis: Tensor) -> Tensor:
    (along_axis,) = axis.ints("the axis")
    numbers = x.real() if x.dtype.itemsize == 1 else x
    best = arg_best(numbers, along_axis, ArgMaxFusion if node.kind == "ARG_MAX" else ArgMinFusion)
    return squeeze(best, [along_axis])


@rule("TOPK_V2")
def largest(node: SourceNode, x: Tensor, count: Tensor) -> list[Tensor]:
    values, indices = top_k(x, scalar(count))
    return [values, indices.cast(node.outputs[1].converted_dtype)]


@rule("SELECT", "SELECT_V2")
def select(node: SourceNode, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    require_one_type(chosen, other)
    if node.kind == "SELECT" and condition.rank == 1:
        condition = along(condition, 0, other.rank)
    return where(condition, chosen, other)


@rule("WHERE")
def non_zero(node: SourceNode, x: Tensor) -> Tensor:
    return true_places(x)


@rule("UNIQUE")
def unique(node: SourceNode, x: Tensor) -> list[Tensor]:
    results = [(x.dtype, symbols.fresh_shape(1)), (dtypes.INT32, x.shape)]
    return node.builder.emit_many(Unique(), [x], results)
