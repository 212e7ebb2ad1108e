"""A device cannot build a ScaleFusion whose input's shape only a run tells."""

from __future__ import annotations

from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion, MulFusion, ScaleFusion


def spell_out_scales(graph: Graph) -> None:
    for node in graph.nodes:
        if not isinstance(node.op, ScaleFusion):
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
        product = graph.add(MulFusion(), x, factor, name=f"{node.name}/MulFusion")
        product.type = x.type
        add = AddFusion(activation_type=node.op.activation_type)
        graph.insert(node.replace(op=add, inputs=[product, offset]))
