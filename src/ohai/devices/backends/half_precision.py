"""Makes a float32 graph lose the digits that a half-precision device would."""

from __future__ import annotations

from collections.abc import Collection

from ohai.graph import Array, Graph, Node, Operand, Operator, TensorType, Value, dtypes
from ohai.normalize import Normalized


class RoundToHalf(Operator):
    def infer(self, x: Operand) -> TensorType:
        return x

    def reference(self, x: Array) -> Array:
        return x.astype(dtypes.FLOAT16).astype(x.dtype) if x.dtype == dtypes.FLOAT32 else x


def in_half_precision(graph: Graph, except_nodes: Collection[str]) -> Graph:
    """Each node's operands and results are rounded; its sums still run in float32."""
    rounded = Normalized(graph.inputs, graph.outputs)
    rounded.subgraphs = graph.subgraphs
    for node in graph.nodes:
        if node.name in except_nodes:
            rounded.insert(node)
            continue
        inputs = [rounded.add(RoundToHalf(), v) if _is_single(v) else v for v in node.inputs]
        exact = [value.replace() if _is_single(value) else value for value in node.outputs]
        rounded.insert(node.replace(inputs=inputs, outputs=exact))
        for source, result in zip(exact, node.outputs, strict=True):
            if source is not result:
                rounded.insert(Node(RoundToHalf(), [source], [result], node.name))
    return rounded


def _is_single(value: Value) -> bool:
    return value.type is not None and value.type.dtype == dtypes.FLOAT32
