"""Warns of nodes that ohai runs and MindSpore Lite on a device does not."""

from __future__ import annotations

from ohai.graph import Graph, Node, dtypes
from ohai.ops.registry import CustomOperator
from ohai.support.text import quoted

_GREATEST_RANK = 8
_FLOAT_ONLY = {"MatMulFusion", "PadFusion", "PowFusion"}
_USUAL_TYPES = (dtypes.FLOAT32, dtypes.INT32, dtypes.BOOL, dtypes.LIST)


def device_warnings(graph: Graph) -> list[str]:
    """One line for each kind of obstacle, naming the first node that has it."""
    found: dict[str, list[Node]] = {}
    for part in (graph, *graph.subgraphs):
        for node in part.nodes:
            if obstacle := _obstacle(node):
                found.setdefault(obstacle, []).append(node)
    lines = []
    for obstacle, (first, *others) in found.items():
        more = f" and {len(others)} more" if others else ""
        lines.append(f"a device may not run node {quoted(first.name)}{more}: {obstacle}")
    return lines


def _obstacle(node: Node) -> str | None:
    primitive = node.op.primitive
    types = [value.type for value in (*node.inputs, *node.outputs) if value.type]
    if isinstance(node.op, CustomOperator):
        return f"only recent releases have {node.op.custom_type}"
    if any(t.rank > _GREATEST_RANK for t in types):
        return f"its tensors have over {_GREATEST_RANK} axes"
    if primitive in _FLOAT_ONLY and types[0].dtype != dtypes.FLOAT32:
        return f"its {primitive} takes only floats"
    unusual = next((t.dtype for t in types if t.dtype not in _USUAL_TYPES), None)
    return None if unusual is None else f"few of its kernels take {unusual} without a scale"
