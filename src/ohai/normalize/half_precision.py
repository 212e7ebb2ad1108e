"""Makes float16 a way to store numbers and never one to compute with them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ohai.graph import DType, Graph, Node, Value, dtypes
from ohai.ops.unary import Cast

# These convert their first input themselves.
_CASTS = ("Cast", "QuantDTypeCast")
# The attributes in which an operator names its result's type.
_TYPE_ATTRIBUTES = {"QuantDTypeCast": "dst_t", "ConstantOfShape": "data_type"}
_FLOAT16_ID = dtypes.to_id(dtypes.FLOAT16)


def widen_float16(
    nodes: Sequence[Node], inputs: Iterable[Value], outputs: Iterable[Value]
) -> list[Node]:
    """The nodes, with a Cast after each source of float16 and before each float16 output."""
    narrow = {value for value in inputs if _is_declared_half(value)}
    narrow_outputs = {value for value in outputs if _is_declared_half(value)}
    widened: dict[Value, Value] = {}
    result: list[Node] = []

    def as_float32(value: Value) -> Value:
        is_narrow = value in narrow or (value.data is not None and _is_declared_half(value))
        if is_narrow and value not in widened:
            widened[value] = float32_twin(value)
            result.append(_cast(value, widened[value], dtypes.FLOAT32))
        return widened.get(value, value)

    for node in nodes:
        read = node.inputs
        if node.op.primitive not in _CASTS:
            writes = node.op.writes
            read = tuple(v if at in writes else as_float32(v) for at, v in enumerate(read))
        rounded = []
        if _makes_half(node):
            narrow.update(node.outputs)
        elif node.op.primitive == "Call":  # The callee has rounded its own outputs.
            narrow.update(filter(_is_declared_half, node.outputs))
        elif narrow_outputs:
            rounded = [value for value in node.outputs if value in narrow_outputs]
            widened.update((value, float32_twin(value)) for value in rounded)
        if rounded or read != node.inputs:
            node = node.replace(inputs=read, outputs=[widened.get(v, v) for v in node.outputs])
        result.append(node)
        result.extend(_cast(widened[value], value, dtypes.FLOAT16) for value in rounded)
    return result


def _is_declared_half(value: Value) -> bool:
    return value.type is not None and value.type.dtype == dtypes.FLOAT16


def _makes_half(node: Node) -> bool:
    if node.op.primitive == "Cast" and node.inputs:
        target = node.inputs[-1].constant
        return target is not None and target.size == 1 and target.item() == _FLOAT16_ID
    attribute = _TYPE_ATTRIBUTES.get(node.op.primitive)
    return attribute is not None and getattr(node.op, attribute, None) == _FLOAT16_ID


def float32_twin(value: Value) -> Value:
    """A new result with the name and shape of `value`."""
    declared = value.type and value.type.with_dtype(dtypes.FLOAT32)
    return Value(value.name, declared, format=value.format)


def _cast(source: Value, target: Value, dtype: DType) -> Node:
    type_id = Graph.constant([dtypes.to_id(dtype)], dtypes.INT32)
    return Node(Cast(), [source, type_id], [target], f"{source.name}/{dtype}")
