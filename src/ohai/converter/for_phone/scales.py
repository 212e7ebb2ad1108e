"""A device cannot build a ScaleFusion whose input's shape only a run tells."""

from __future__ import annotations

from ohai.graph import Graph
from ohai.ops.arithmetic import AddFusion, MulFusion, ScaleFusion


def spell_out_scales(graph: Graph) -> None:
    for node in graph.nodes:
        x = node.inputs[0] if isinstance(node.op, ScaleFusion) else None
        if x is None or x.type is None or any(v.data is None for v in node.inputs[1:]):
            continue
        attributes = node.op.attributes
        along_axis = (-1,) + (1,) * (x.type.rank - 1 - attributes["axis"])
        factor, offset = (
            v.replace(data=v.data.reshape(along_axis))
            for v in node.inputs[1:]
            if v.data is not None
        )
        product = graph.add(MulFusion(), x, factor, name=f"{node.name}/MulFusion")
        product.type = x.type
        add = AddFusion(activation_type=attributes["activation_type"])
        graph.insert(node.replace(op=add, inputs=[product, offset]))
