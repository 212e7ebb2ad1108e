"""Keeps ONNX Runtime's integer products exact, so that it can be the judge of a conversion.

On an x86 without VNNI it saturates some sums of uint8 inputs times int8 weights. It is exact with
the same weights as uint8.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import onnx
from onnx import TensorProto
from onnx.helper import make_node, make_tensor

# The positions of each operator's weights, with those of their zero points.
_WEIGHTS = {
    "DynamicQuantizeLSTM": [(1, 9), (2, 11)],
    "DynamicQuantizeMatMul": [(1, 3)],
    "MatMulInteger": [(1, 3)],
    "MatMulIntegerToFloat": [(1, 5)],
    "QAttention": [(1, 7)],
    "QGemm": [(3, 5)],
    "QLinearConv": [(3, 5)],
    "QLinearMatMul": [(3, 5)],
}
# Where the zero point of the input is. If that is int8, it takes no weights of uint8.
_INPUT_ZEROS = {"MatMulIntegerToFloat": 4, "QAttention": 6}
_USUAL_INPUT_ZERO = 2


def make_weights_unsigned(model: onnx.ModelProto, node_lists: Sequence[Any]) -> None:
    """In place. `node_lists` are those of all the model's graphs."""
    inner = (a.g for nodes in node_lists for node in nodes for a in node.attribute)
    stored = (tensor for graph in (model.graph, *inner) for tensor in graph.initializer)
    signed = {tensor.name for tensor in stored if tensor.data_type == TensorProto.INT8}
    names = (f"unsigned {number}" for number in itertools.count())
    for nodes in reversed(node_lists):  # Inner ones first, because a node is copied whole.
        changed: list[onnx.NodeProto] = []
        for node in nodes:
            for place in _signed_places(node, signed):
                name, node.input[place] = node.input[place], next(names)
                changed += _raised(name, node.input[place])
            changed.append(node)
        if len(changed) > len(nodes):
            del nodes[:]
            nodes.extend(changed)


def _signed_places(node: onnx.NodeProto, signed: set[str]) -> list[int]:
    places = [place for pair in _WEIGHTS.get(node.op_type, ()) for place in pair]
    if not places or max(places) >= len(node.input):
        return []
    has_signed_input = node.input[_INPUT_ZEROS.get(node.op_type, _USUAL_INPUT_ZERO)] in signed
    if has_signed_input and not node.op_type.startswith("Dynamic"):
        return []
    return places if all(node.input[place] in signed for place in places) else []


def _raised(x: str, y: str) -> list[onnx.NodeProto]:
    shift, wide, total = (f"{y}.{step}" for step in range(3))
    return [
        make_node("Constant", [], [shift], value=make_tensor(shift, TensorProto.INT32, [], [128])),
        make_node("Cast", [x], [wide], to=TensorProto.INT32),
        make_node("Add", [wide, shift], [total]),
        make_node("Cast", [total], [y], to=TensorProto.UINT8),
    ]
