"""What an inference build makes of the nodes in a file that overwrite its constants."""

from __future__ import annotations

import numpy as np

from ohai.graph import Graph
from ohai.ops.optimizers import Optimizer


def drop_updates(graph: Graph) -> None:
    """Keep a training file from learning, so that one input always gives one result."""
    if not any(isinstance(node.op, Optimizer) for node in graph.nodes):
        return
    updates = [node for node in graph.nodes if node.op.writes]
    dummies = {value for node in updates for value in node.outputs}
    outputs = [value for value in graph.outputs if value not in dummies]
    if outputs and not any(graph.users(value) for value in dummies):
        graph.outputs = outputs
        for node in updates:
            graph.remove(node)
        graph.prune()


def make_variables(graph: Graph) -> bool:
    """Give what nodes overwrite its own memory. True if the graph has such state."""
    written = {
        value
        for part in graph.parts
        for node in part.nodes
        for position, value in enumerate(node.inputs)
        if position in node.op.writes and value.data is not None
    }
    for value in written:
        value.data = np.array(value.data, order="C")
        value.is_variable = True
    return bool(written)
