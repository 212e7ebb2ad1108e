"""Tells the source's int32 tensors from its int64 ones, which are built alike."""

from __future__ import annotations

from collections.abc import Sequence

import onnx

from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.functions import Schema

# The operators that can give a larger number than they take.
_GROWING = (
    *("Add", "Sub", "Mul", "Neg", "Pow", "Sum", "CumSum", "Einsum", "Gemm", "MatMul"),
    *("ReduceL1", "ReduceProd", "ReduceSum", "ReduceSumSquare", "ScatterElements", "ScatterND"),
    *("BitShift", "Cast", "CastLike"),
)
_TYPED_BY_ATTRIBUTE = {"Cast": "to", "Constant": "value", "ConstantOfShape": "value"}


def gives_int32(
    node: onnx.NodeProto, schema: Schema, inputs: Sequence[Tensor | None], output: int = 0
) -> bool:
    """False where it is not known, as after control flow, so that overflows are still mended."""
    if name := _TYPED_BY_ATTRIBUTE.get(node.op_type):
        codes = (a.i or a.t.data_type for a in node.attribute if a.name == name)
        return next(codes, None) == onnx.TensorProto.INT32
    formal = schema.outputs[min(output, len(schema.outputs) - 1)]
    if set(formal.types) == {"tensor(int32)"}:
        return True
    if not formal.is_homogeneous:
        return False
    types = [each.type_str for each in schema.inputs]
    types += types[-1:] * (len(inputs) - len(types))
    pairs = zip(inputs, types, strict=False)
    return any(x is not None and x.is_int32 and name == formal.type_str for x, name in pairs)


def integer_bits(
    node: onnx.NodeProto, schema: Schema, inputs: Sequence[Tensor | None]
) -> int | None:
    """Where the node's integer results wrap around. None if they cannot grow."""
    if node.op_type not in _GROWING:
        return None
    return 32 if gives_int32(node, schema, inputs) else 64
