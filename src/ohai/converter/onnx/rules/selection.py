"""Operators that choose elements by their values or by a condition."""

from __future__ import annotations

from ohai.converter.algebra import flow, movement
from ohai.converter.algebra.arithmetic import (
    arg_best,
    maximum,
    reversed_order,
    top_k,
    total,
    true_places,
    where,
)
from ohai.converter.algebra.movement import (
    arange,
    concat,
    cut,
    flip,
    gather,
    positions,
    size,
    squeeze,
    unsqueeze,
)
from ohai.converter.algebra.reshaping import merge, reshape, reshape_like, scalar
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.reduction import CumSum
from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, TopKFusion, Tril, Triu


@rule("NonZero")
def non_zero(node: SourceNode, x: Tensor) -> Tensor:
    return true_places(x).transpose((1, 0))


@rule("Compress")
def compress(node: SourceNode, x: Tensor, condition: Tensor) -> Tensor:
    indices = reshape(true_places(condition), [-1])
    axis = node.get("axis")
    return movement.gather(reshape(x, [-1]) if axis is None else x, indices, axis or 0)


@rule("Trilu")
def triangle(node: SourceNode, x: Tensor, k: Tensor | None = None) -> Tensor:
    return node.builder.emit(Triu() if node["upper"] else Tril(), x, 0 if k is None else k)


@rule("ArgMax", "ArgMin")
def arg(node: SourceNode, x: Tensor) -> Tensor:
    axis, best = node["axis"], ArgMaxFusion if node.op_type == "ArgMax" else ArgMinFusion
    if node.get("select_last_index"):
        indices = size(x, axis) - 1 - arg_best(flip(x, axis), axis, best)
    else:
        indices = arg_best(x, axis, best)
    return indices if node["keepdims"] else squeeze(indices, [axis])


@rule("Hardmax")
def hardmax(node: SourceNode, x: Tensor) -> Tensor:
    axis = x.axis(node["axis"])
    rows, axis = (merge(x, axis, x.rank - axis), 1) if node.version < 13 else (x, axis)
    return reshape_like(arg_best(rows, axis).equals(positions(rows, axis)).cast(x.dtype), x)


@rule("TopK")
def best(node: SourceNode, x: Tensor, k: Tensor | None = None) -> list[Tensor]:
    """The primitive gives only the largest, so the smallest are found with the order reversed."""
    k = node.builder.integers(node["k"]) if k is None else scalar(k)
    node.ignore("sorted")  # Any order will do for unsorted results.
    largest = node.get("largest", 1)
    keys = (x if largest else reversed_order(x)).move(node["axis"], -1)
    values, indices = top_k(keys, k)
    values = values if largest else reversed_order(values)
    return [values.move(-1, node["axis"]), indices.move(-1, node["axis"])]


@rule("Where")
def select(node: SourceNode, condition: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    return where(condition, chosen, other)


@rule("Unique")
def unique(node: SourceNode, x: Tensor) -> list[Tensor]:
    axis = node.get("axis")
    x, axis = (merge(x, x.rank), 0) if axis is None else (x, x.axis(axis))
    rows = merge(x.move(axis, 0), 1, x.rank - 1)
    rows = rows.cast(dtypes.INT32) if rows.dtype.itemsize < 4 else rows
    count = size(rows, 0)
    order, places = _lexical_order(rows), arange(0, count)

    previous = gather(order, maximum(places - 1, 0), 0)
    changes = gather(rows, order, 0).differs(gather(rows, previous, 0)).cast(dtypes.INT32)
    is_new = (total(changes, [1]) > 0) | places.equals(0)
    starts = reshape(true_places(is_new), [-1])
    firsts = gather(order, starts, 0)
    counts = cut(concat([starts, unsqueeze(count, [0])], 0), 0, 1) - starts
    groups = gather(is_new.cast(dtypes.INT32).apply(CumSum(), 0) - 1, _order(order), 0)
    if not node["sorted"]:
        by_appearance = _order(firsts)
        firsts, counts = (gather(each, by_appearance, 0) for each in (firsts, counts))
        groups = gather(_order(by_appearance), groups, 0)
    return [gather(x, firsts, axis), firsts, groups, counts]


def _order(keys: Tensor) -> Tensor:
    """The indices that sort a vector. Equal keys keep their order."""
    results = [(keys.dtype, keys.shape), (dtypes.INT32, keys.shape)]
    inputs = [reversed_order(keys), size(keys, 0)]
    return keys.builder.emit_many(TopKFusion(sorted=True, largest=1), inputs, results)[1]


def _lexical_order(rows: Tensor) -> Tensor:
    """A stable sort by each column, from the last to the first."""
    width = size(rows, 1)

    def by_column(index: Tensor, states: list[Tensor]) -> flow.Step:
        keys = gather(gather(rows, width - 1 - index, 1), states[0], 0)
        return flow.Step([gather(states[0], _order(keys), 0)], [])

    return flow.loop(width, None, [arange(0, size(rows, 0))], by_column).states[0]
