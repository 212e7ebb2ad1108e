"""An ONNX file that was wrapped as a third-party model, checked against what the wrapper says."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import onnx
from google.protobuf.message import DecodeError, Message
from onnx import helper, numpy_helper

from ohai.errors import ModelError
from ohai.format.onnx.builder import int64s
from ohai.graph import Graph, TensorType, Value
from ohai.support.text import dims, quoted


def fitted(blob: bytes, wrapper: Graph) -> onnx.ModelProto:
    """The model with exactly the wrapper's inputs and outputs, in the wrapper's order."""
    model = _parse(blob)
    graph = model.graph
    inputs = _matched("input", fed_inputs(graph), wrapper.inputs)
    outputs = _matched("output", list(graph.output), wrapper.outputs)
    del graph.input[:], graph.output[:], graph.value_info[:]
    # Before this version, constants had to be listed as inputs too.
    model.ir_version = max(model.ir_version, 4)
    for info, declared in inputs:
        graph.input.append(_fit(graph, info, declared, is_input=True))
    for info, declared in outputs:
        graph.output.append(_fit(graph, info, declared, is_input=False))
    return model


def _parse(blob: bytes) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(blob)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output or not model.opset_import:
        raise ModelError(f"it reads only ONNX files, and this one starts with {blob[:8]!r}")
    # Anywhere, since a runtime would open whichever path it found.
    if any(t.external_data or t.data_location == t.EXTERNAL for t in stored_tensors(model)):
        raise ModelError("the ONNX file keeps weights in other files, which a .ms cannot carry")
    return model


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Those that a caller gives. Old files list their weights as inputs too."""
    stored = {tensor.name for tensor in graph.initializer}
    return [info for info in graph.input if info.name not in stored]


def stored_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Those of attributes, subgraphs and functions too."""
    pending: list[Message] = [model]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):
            yield message
            continue
        for field, content in message.ListFields():
            if field.message_type is not None:
                pending += [content] if isinstance(content, Message) else content


def _matched(
    role: str, infos: Sequence[onnx.ValueInfoProto], values: Sequence[Value]
) -> list[tuple[onnx.ValueInfoProto, TensorType]]:
    """By name if the wrapper uses the file's names, and otherwise by position."""
    if len(infos) != len(values):
        raise ModelError(f"the ONNX file has {len(infos)} {role}s, and {len(values)} are declared")
    by_name = {info.name: info for info in infos}
    if by_name.keys() == {value.name for value in values}:
        infos = [by_name[value.name] for value in values]
    pairs = [(info, value.type) for info, value in zip(infos, values, strict=True) if value.type]
    for info, declared in pairs:
        tensor = info.type.tensor_type
        sizes = [size.dim_value or -1 for size in tensor.shape.dim]
        if tensor.elem_type != helper.np_dtype_to_tensor_dtype(declared.dtype) or not (
            not tensor.HasField("shape") or _allows(sizes or [1], declared)
        ):
            element = onnx.TensorProto.DataType.Name(tensor.elem_type).lower()
            raise ModelError(
                f"{role} {quoted(info.name)} is {element}{dims(sizes)} in the ONNX file, "
                f"and is declared as {declared}"
            )
    return pairs


def _allows(sizes: Sequence[int], declared: TensorType) -> bool:
    pairs = zip(sizes, declared.shape, strict=False)
    return len(sizes) == declared.rank and all(size < 0 or size == given for size, given in pairs)


def _fit(
    graph: onnx.GraphProto, info: onnx.ValueInfoProto, declared: TensorType, is_input: bool
) -> onnx.ValueInfoProto:
    """A wrapper cannot declare a scalar, so [1] stands for one."""
    name, tensor = info.name, info.type.tensor_type
    if tensor.HasField("shape") and not tensor.shape.dim:
        name = f"{info.name}/wrapped"
        target = numpy_helper.from_array(int64s(() if is_input else (1,)), f"{name}/shape")
        graph.initializer.append(target)
        source, result = (name, info.name) if is_input else (info.name, name)
        node = helper.make_node("Reshape", [source, target.name], [result])
        graph.node.insert(0 if is_input else len(graph.node), node)
    return helper.make_tensor_value_info(name, tensor.elem_type, declared.shape)
