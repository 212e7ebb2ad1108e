"""Keeps 2.0.0 from dropping a Transpose that it would mistake for part of the next Reshape."""

from __future__ import annotations

from ohai.converter.for_phone.editing import added
from ohai.graph import Graph
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshape, Unsqueeze


def shield_transposes(graph: Graph) -> None:
    """It drops one that keeps the shape. An Unsqueeze hides the pattern, and costs nothing."""
    for node in graph.nodes:
        source = graph.producer(node.inputs[0]) if isinstance(node.op, Reshape) else None
        if source is None or not isinstance(source.op, Transpose):
            continue
        x, *others = node.inputs
        if x.type and x.type.is_known and x.type == source.inputs[0].type:
            op = Unsqueeze(axis=(x.type.rank,))
            shield = added(graph, op, source.name, x, shape=(*x.type.shape, 1))
            graph.insert(node.replace(inputs=[shield, *others]))
