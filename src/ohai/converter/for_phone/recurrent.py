"""Gives a recurrent layer whole tiles of units. The loader drops the spare ones."""

from __future__ import annotations

import numpy as np

from ohai.converter.for_phone.convolutions import ShapeOf
from ohai.converter.for_phone.editing import added, give_start, inner, numbers
from ohai.graph import Graph, Node, Value
from ohai.ops.expanding import PadFusion
from ohai.ops.recurrent import GRU, LSTM, with_units
from ohai.phone import facts


def fill_tiles(graph: Graph, shape_of: ShapeOf) -> None:
    """A unit whose weights and first state are 0 stays 0, and adds nothing to the others."""
    for node in graph.nodes:
        if not isinstance(node.op, GRU | LSTM) or len(node.inputs) != 5 + isinstance(node.op, LSTM):
            continue
        x, *weights = node.inputs[:4]
        if any(value.data is None or value.quantization for value in weights):
            continue
        units = shape_of(weights[1])[-1]
        if facts.whole_units(node.op, units, None) > units:
            batch = shape_of(x)[1]
            if spare := facts.whole_units(node.op, units, batch if batch > 0 else None) - units:
                _widen(graph, node, units, spare)


def _widen(graph: Graph, node: Node, units: int, spare: int) -> None:
    wide = with_units(node, units + spare)
    states = [_widened(graph, node, state, spare) for state in node.inputs[4:]]
    results = [inner(y, (*y.type.shape[:-1], units + spare)) for y in node.outputs if y.type]
    graph.remove(node)
    graph.insert(wide.replace(inputs=[*wide.inputs[:4], *states], outputs=results))
    for whole, y in zip(results, node.outputs, strict=True):
        if graph.is_used(y) and y.type:
            give_start(graph, whole, y.type.rank - 1, units, y)


def _widened(graph: Graph, node: Node, state: Value, spare: int) -> Value:
    if state.data is not None:
        return state.replace(data=np.pad(state.data, [(0, 0), (0, 0), (0, spare)]))
    assert state.type is not None
    *others, units = state.type.shape
    widths = numbers(node.name, 0, 0, 0, 0, 0, spare)
    shape = (*others, units + spare if units >= 0 else -1)
    return added(graph, PadFusion(), node.name, state, widths, shape=shape)
