"""Sizes that a gradient takes as an input, such as the shape of a convolution's gradient.

A phone lays a training step out once, and needs them as constants. So a file holds each at the
shapes that it declares, beside an idle node that compares it with its formula. A trainer reads the
formula instead, and so can be resized.
"""

from __future__ import annotations

from collections.abc import Mapping

from ohai.graph import Graph, Operand, Value, dtypes
from ohai.ops.comparison import Equal
from ohai.train.roles import GRADIENT_NAME

# What the names of the nodes that compute such sizes start with.
SCOPE = f"{GRADIENT_NAME}/sizes"
_COMPARISON = f"{SCOPE}/stored/"


def store(graph: Graph, known: Mapping[Value, Operand]) -> None:
    """`known` is what the present shapes decide."""
    formulas = [node for node in graph.nodes if node.name.startswith(f"{SCOPE}/")]
    for value in (value for node in formulas for value in node.outputs if value in known):
        data = known[value].data
        readers = [node for node in graph.users(value) if not node.name.startswith(f"{SCOPE}/")]
        if readers and data is not None and data.dtype == dtypes.INT32:
            constant = Value(f"{value.name}/stored", data=data)
            for node in readers:
                graph.insert(
                    node.replace(inputs=[constant if v is value else v for v in node.inputs])
                )
            result = graph.add(Equal(), constant, value, name=_COMPARISON + value.name)
            result.type = known[value].with_dtype(dtypes.BOOL)


def follow_shapes(graph: Graph) -> None:
    formulas = {}
    for node in graph.nodes:
        if node.name.startswith(_COMPARISON) and len(node.inputs) == 2:
            formulas[node.inputs[0]] = node.inputs[1]
            graph.remove(node)
    graph.substitute(formulas)
