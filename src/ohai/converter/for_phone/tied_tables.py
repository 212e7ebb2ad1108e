"""A phone decodes a layer's quantised weights in place, so no other node may read them as int8."""

from __future__ import annotations

import numpy as np

from ohai.graph import Graph, Quantization, QuantType, dtypes
from ohai.ops.indexing import Gather
from ohai.ops.quantization import QuantDTypeCast
from ohai.phone.facts import decoded_weights


def look_up_decoded(model: Graph) -> None:
    """An embedding that is tied to a layer gives its rows as floats, in one step."""
    decoded = decoded_weights(model)
    for graph in model.parts:
        for node in graph.nodes:
            if not isinstance(node.op, Gather) or node.inputs[0] not in decoded:
                continue
            cast = graph.sole_user(node.outputs[0])
            if cast is None or not isinstance(cast.op, QuantDTypeCast):
                continue
            table, rows = node.inputs[0].quantization, node.outputs[0].quantization
            is_same_grid = table and rows and _is_same(table, rows)
            if is_same_grid and cast.op.dst_t == dtypes.to_id(dtypes.FLOAT32):
                graph.remove(node)
                graph.insert(node.replace(outputs=cast.outputs, quant_type=QuantType.WEIGHT))


def _is_same(a: Quantization, b: Quantization) -> bool:
    is_plain = a.offset is None and b.offset is None and not a.per_channel
    return is_plain and np.array_equal((a.scale, a.zero_point), (b.scale, b.zero_point))
