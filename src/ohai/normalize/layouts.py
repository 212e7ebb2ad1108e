"""Follows layout labels through a graph, for the few operators that find their channels by one."""

from __future__ import annotations

from collections.abc import Sequence

from ohai.graph import Format, Node, Shape, Value
from ohai.ops.layout import TO_NCHW, TO_NHWC, FormatTranspose, Transpose

_TRANSPOSED: dict[Shape, Format] = {TO_NCHW: Format.NCHW, TO_NHWC: Format.NHWC}


def resolve_layouts(nodes: Sequence[Node]) -> Sequence[Node]:
    """The nodes, with `layout` set on each operator that has that attribute and left it unset.

    The labels that a file stores on results are only hints, so they are worked out afresh.
    """
    if not any(map(_needs_layout, nodes)):
        return nodes
    labels: dict[Value, Format] = {}
    resolved = []
    for node in nodes:
        if node.inputs:
            label = labels.get(node.inputs[0], node.inputs[0].format)
            if _needs_layout(node):
                layout = Format.NCHW if label in (Format.NCHW, Format.KCHW) else Format.NHWC
                node = node.replace(op=node.op.replace(layout=layout))
            labels.update(dict.fromkeys(node.outputs, _result_label(node, label)))
        resolved.append(node)
    return resolved


def _needs_layout(node: Node) -> bool:
    return "layout" in node.op.attribute_names and "layout" not in vars(node.op)


def _result_label(node: Node, first_input: Format) -> Format:
    if node.op.is_channels_last:
        return Format.NHWC
    if isinstance(node.op, FormatTranspose):
        return Format.NCHW if node.op.dst_format == Format.NCHW else Format.NHWC
    if isinstance(node.op, Transpose):
        permutation = node.inputs[-1].constant
        if permutation is not None and permutation.shape == (4,):
            return _TRANSPOSED.get(tuple(permutation.tolist()), first_input)
    return first_input
