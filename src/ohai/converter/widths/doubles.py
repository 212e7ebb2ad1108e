"""Narrows the float64 tensors whose width cannot show in any result.

Exporters leave many: an input that is cast at once, or a mask that is added in double precision.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ohai.converter.widths import operands
from ohai.converter.widths.operands import cast_node, dtype_of
from ohai.graph import Array, Graph, Node, Value, dtypes
from ohai.ops import generation
from ohai.ops.activation import Activation
from ohai.ops.arithmetic import (
    AddFusion,
    DivFusion,
    Maximum,
    Minimum,
    MulFusion,
    PowFusion,
    SubFusion,
)
from ohai.ops.softmax import Softmax
from ohai.ops.unary import (
    Abs,
    Cast,
    Ceil,
    Cos,
    Erf,
    ExpFusion,
    Floor,
    Log,
    Neg,
    Reciprocal,
    Round,
    Sin,
    Sqrt,
)

# On operands that float32 holds exactly, these give what rounding their float64 result gives.
_ROUNDED_ONCE = (
    *(AddFusion, SubFusion, MulFusion, DivFusion, PowFusion, Reciprocal, Sqrt),
    *(Activation, Cos, Erf, ExpFusion, Log, Sin, Softmax),
)
# These commute with rounding.
_SELECTIONS = (Abs, Maximum, Minimum, Neg)
_EXACT = (*_SELECTIONS, *operands.COMPARISONS, Cast, Ceil, Floor, Round)
# Scaling by a factor within this of 1 keeps a relative error, and the result in range.
_MILD_FACTOR = 2.0**20


def narrow_doubles(main: Graph) -> None:
    """Each connected group of doubles is narrowed as a whole, or not at all."""
    for graph in main.parts:
        exact: set[Value] = set()
        unsafe = set() if graph is main else {*graph.inputs, *graph.outputs}
        for value in filter(_is_double, graph.values()):
            if value.data is not None and np.array_equal(_single(value.data), value.data, True):
                exact.add(value)
            elif value.data is not None and not _is_in_range(value.data):
                unsafe.add(value)
        for node in graph.nodes:
            if any(map(_is_double, node.inputs + node.outputs)):
                if _is_exact(node, exact):
                    exact.update(node.outputs)
                elif not _only_rounds(node, exact):
                    unsafe.update(node.inputs + node.outputs)
        unsafe.update(set(graph.outputs) - exact)
        _narrow(graph, [v for group in _groups(graph) if unsafe.isdisjoint(group) for v in group])


def _is_double(value: Value) -> bool:
    return dtype_of(value) == dtypes.FLOAT64


def _single(data: Array) -> Array:
    with np.errstate(over="ignore"):
        return data.astype(np.float32)


def _is_in_range(data: Array) -> bool:
    return bool(np.allclose(_single(data), data, rtol=1e-7, atol=0, equal_nan=True))


def _is_exact(node: Node, exact: set[Value]) -> bool:
    """Whether the node gives the very same in float32."""
    if isinstance(node.op, Cast) and _is_double(node.outputs[0]):
        return np.can_cast(dtype_of(node.inputs[0]) or dtypes.FLOAT64, dtypes.FLOAT32)
    keeps = operands.is_move(node) or isinstance(node.op, _EXACT)
    return keeps and all(value in exact for value in node.inputs if _is_double(value))


def _only_rounds(node: Node, exact: set[Value]) -> bool:
    """Whether the node's result in float32 is off by no more than a few roundings."""
    if isinstance(node.op, Cast):
        return dtype_of(node.outputs[0]) in (dtypes.FLOAT32, dtypes.FLOAT64)
    if operands.is_move(node) or isinstance(node.op, (*_SELECTIONS, generation.Shape)):
        return True
    if isinstance(node.op, (MulFusion, DivFusion)) and _is_mild(node.inputs[1].data):
        return True
    return isinstance(node.op, _ROUNDED_ONCE) and exact.issuperset(node.inputs)


def _is_mild(factor: Array | None) -> bool:
    if factor is None:
        return False
    return bool(((abs(factor) >= 1 / _MILD_FACTOR) & (abs(factor) <= _MILD_FACTOR)).all())


def _groups(graph: Graph) -> Iterator[list[Value]]:
    seen: set[Value] = set()
    for first in graph.values():
        if first in seen or not _is_double(first):
            continue
        seen.add(first)
        group = [first]
        for value in group:
            for node in filter(None, (graph.producer(value), *graph.users(value))):
                found = set(filter(_is_double, node.inputs + node.outputs)) - seen
                seen |= found
                group += found
        yield group


def _narrow(graph: Graph, values: list[Value]) -> None:
    """A constant may serve other graphs too, so it is replaced. The rest change in place."""
    graph.substitute({v: v.replace(data=_single(v.data)) for v in values if v.data is not None})
    for value in values:
        if value.data is None and value.type:
            value.type = value.type.with_dtype(dtypes.FLOAT32)
            if (node := graph.producer(value)) and isinstance(node.op, Cast):
                graph.insert(cast_node(node.inputs[0], value).replace(name=node.name))
