"""Keeps a device from dropping a Transpose that it would mistake for part of the next Reshape."""

from __future__ import annotations

from ohai.graph import Graph
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Reshape, Unsqueeze
from ohai.phone.rules.layout import seems_to_move_nothing


def shield_transposes(graph: Graph) -> None:
    """An Unsqueeze between the two hides the pattern, and costs nothing."""
    for node in graph.nodes:
        source = graph.producer(node.inputs[0]) if isinstance(node.op, Reshape) else None
        if source is None or not isinstance(source.op, Transpose):
            continue
        x, *others = node.inputs
        before, order = source.inputs[0].type, source.inputs[1].data
        if before is None or x.type is None or order is None or before.rank != order.size:
            continue
        if before.is_known and seems_to_move_nothing(before.shape, order.tolist()):
            shield = graph.add(Unsqueeze(axis=(x.type.rank,)), x, name=f"{source.name}/Unsqueeze")
            shield.type = x.type.with_shape((*x.type.shape, 1))
            graph.insert(node.replace(inputs=[shield, *others]))
