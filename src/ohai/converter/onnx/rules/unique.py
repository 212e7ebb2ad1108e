"""Unique, by sorting. Its primitive takes only a vector, and does not sort or count."""

from __future__ import annotations

from ohai.converter.algebra import flow
from ohai.converter.algebra.arithmetic import maximum, reversed_order, total
from ohai.converter.algebra.movement import arange, concat, cut, gather, size, unsqueeze
from ohai.converter.algebra.reshaping import merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.indexing import non_zero
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes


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
    starts = reshape(non_zero(node, is_new), [-1])
    firsts = gather(order, starts, 0)
    counts = cut(concat([starts, unsqueeze(count, [0])], 0), 0, 1) - starts
    groups = gather(is_new.cast(dtypes.INT32).apply("CumSum", 0) - 1, _order(order), 0)
    if not node["sorted"]:
        by_appearance = _order(firsts)
        firsts, counts = (gather(each, by_appearance, 0) for each in (firsts, counts))
        groups = gather(_order(by_appearance), groups, 0)
    return [gather(x, firsts, axis), firsts, groups, counts]


def _order(keys: Tensor) -> Tensor:
    """The indices that sort a vector. Equal keys keep their order."""
    results = [(keys.dtype, keys.shape), (dtypes.INT32, keys.shape)]
    inputs = [reversed_order(keys), size(keys, 0)]
    return keys.builder.emit_many("TopKFusion", inputs, results, sorted=True, largest=1)[1]


def _lexical_order(rows: Tensor) -> Tensor:
    """A stable sort by each column, from the last to the first."""
    width = size(rows, 1)

    def by_column(index: Tensor, states: list[Tensor]) -> flow.Step:
        keys = gather(gather(rows, width - 1 - index, 1), states[0], 0)
        return flow.Step([gather(states[0], _order(keys), 0)], [])

    return flow.loop(width, None, [arange(0, size(rows, 0))], by_column).states[0]
