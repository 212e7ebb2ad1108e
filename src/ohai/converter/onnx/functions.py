"""ONNX functions: the model's own, and the bodies by which the standard defines operators."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import onnx

from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx import reading

Schema = Any  # onnx.defs.OpSchema, whose stubs lack the members for functions.
Attributes = Mapping[str, onnx.AttributeProto]


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def full_name(node: onnx.NodeProto) -> str:
    """The operator, after its domain unless that is the standard one."""
    return f"{node.domain}.{node.op_type}" if domain_of(node.domain) else node.op_type


def type_of(x: Tensor | None) -> onnx.TypeProto:
    if x is None:
        return onnx.TypeProto()
    shape = None if x.stored_shape is None else [n if n >= 0 else None for n in x.shape]
    return onnx.helper.make_tensor_type_proto(reading.element_code(x.dtype), shape)


def has_body(schema: Schema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def standard_body(
    schema: Schema, node: onnx.NodeProto, inputs: Sequence[Tensor | None]
) -> onnx.FunctionProto:
    if schema.has_context_dependent_function:
        types = [type_of(x).SerializeToString() for x in inputs]
        version = max(schema.context_dependent_function_opset_versions)
        body = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        body = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    function: onnx.FunctionProto = onnx.FunctionProto.FromString(body)
    function.attribute_proto.extend(
        declared.default_value
        for declared in schema.attributes.values()
        if declared.default_value.type
    )
    return function


def bound(node: onnx.NodeProto, attributes: Attributes) -> onnx.NodeProto:
    """`node`, with the calling node's attributes in place of references to them."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    result = onnx.NodeProto()
    result.CopyFrom(node)
    del result.attribute[:]
    for attribute in node.attribute:
        given = attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if given is not None:
            result.attribute.append(given)
            result.attribute[-1].name = attribute.name
    return result


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    """The node's inputs, and everything that its subgraphs mention."""
    yield from node.input
    for attribute in node.attribute:
        if attribute.type == onnx.AttributeProto.GRAPH:
            yield from (output.name for output in attribute.g.output)
            for inner in attribute.g.node:
                yield from names_read(inner)
