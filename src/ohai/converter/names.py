"""Numbers the names that a conversion has given twice."""

from __future__ import annotations

from ohai.graph import Graph
from ohai.support.names import Names


def make_names_unique(graph: Graph) -> None:
    """The inputs and outputs keep their names, and after them the results."""
    fixed = {*graph.inputs, *graph.outputs}
    values = dict.fromkeys(v for part in graph.parts for v in part.values() if v not in fixed)
    names = Names(v.name for v in fixed)
    for value in sorted(values, key=lambda v: v.data is not None):
        value.name = names.unique(value.name)
    names = Names()
    for part in graph.parts:
        for node in part.nodes:
            if (name := names.unique(node.name)) != node.name:
                part.insert(node.replace(name=name))
