"""2.0.0 cannot build a ScaleFusion whose input's shape only a run tells."""

from __future__ import annotations

from collections.abc import Container

from ohai.converter.for_phone.editing import added
from ohai.graph import Graph, Value
from ohai.ops.arithmetic import AddFusion, MulFusion, ScaleFusion


def spell_out_scales(graph: Graph, late: Container[Value]) -> None:
    for node in graph.nodes:
        if not isinstance(node.op, ScaleFusion) or node.inputs[0] not in late:
            continue
        x = node.inputs[0]
        if x.type is None or any(v.data is None for v in node.inputs[1:]):
            continue
        along_axis = (-1,) + (1,) * (x.type.rank - 1 - node.op.axis)
        factor, offset = (
            v.replace(data=v.data.reshape(along_axis))
            for v in node.inputs[1:]
            if v.data is not None
        )
        product = added(graph, MulFusion(), node.name, x, factor)
        add = AddFusion(activation_type=node.op.activation_type)
        graph.insert(node.replace(op=add, inputs=[product, offset]))
