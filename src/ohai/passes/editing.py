"""Copies of a graph that may be edited, and edits of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ohai.graph import Graph, Node, TensorType, Value, dtypes
from ohai.ops.arithmetic import MulFusion


def clone(graph: Graph, convert: Callable[[Value], Value] = Value.replace) -> Graph:
    """The same nodes over other values: by default copies, which may then be edited."""
    twins = {value: convert(value) for value in graph.values()}

    def mapped(values: Sequence[Value]) -> list[Value]:
        return [twins[value] for value in values]

    nodes = (n.replace(inputs=mapped(n.inputs), outputs=mapped(n.outputs)) for n in graph.nodes)
    return Graph(mapped(graph.inputs), mapped(graph.outputs), nodes, graph.name)


def with_input_types(graph: Graph, types: Sequence[TensorType]) -> Graph:
    changed = graph.shallow_copy()
    changed.inputs = [v.replace(type=t) for v, t in zip(graph.inputs, types, strict=True)]
    changed.substitute(dict(zip(graph.inputs, changed.inputs, strict=True)))
    return changed


def bypass(graph: Graph, node: Node) -> None:
    """Take a node that changes nothing out of a clone. The graph's outputs keep their names."""
    x, y = node.inputs[0], node.outputs[0]
    if y in graph.outputs:
        if graph.producer(x) is None or x in graph.outputs:
            one = Graph.constant(1, dtypes.FLOAT32, f"{node.name}/one")
            graph.insert(Node(MulFusion(), (x, one), (y,), node.name))
            return
        x.name = y.name
    graph.remove(node)
    graph.substitute({y: x})
