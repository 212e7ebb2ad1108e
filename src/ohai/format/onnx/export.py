"""Writes a model as ONNX, keeping its unknown dimensions where the operators allow."""

from __future__ import annotations

import onnx
from google.protobuf.message import EncodeError

from ohai.errors import LimitError, UnsupportedError
from ohai.format.onnx.translation import translate
from ohai.graph import Graph, Operand
from ohai.graph.inputs import Shapes, declared_types
from ohai.normalize import normalize, require_supported
from ohai.ops.third_party import blob_of
from ohai.shapes import declared_form, infer_types, prove_types
from ohai.shapes.samples import valid_types
from ohai.support.files import Path, write_atomically


def export_onnx(model: Graph, input_shapes: Shapes | None = None) -> onnx.ModelProto:
    """The ONNX form of a file's graph, with the same inputs and outputs: images stay NHWC.

    `input_shapes` replace declared shapes by name, and may hold -1.
    """
    require_supported(model)
    if model.subgraphs:
        raise UnsupportedError("a model with control flow cannot be written as ONNX")
    if blob_of(model) is not None:
        raise UnsupportedError("a third-party model has no operators to write as ONNX")
    graph = normalize(model)
    graph.prune()
    types = declared_types(graph.inputs, input_shapes or {}, least_size=-1)
    if all(given.is_known for given in types):
        return translate(graph, infer_types(graph, types), as_file=True)
    proved = prove_types(graph, types).items()
    known = {value: Operand(x.dtype, declared_form(x).shape, x.data) for value, x in proved}
    try:
        return translate(graph, known, as_file=True)
    except UnsupportedError as error:
        if fixed := valid_types(graph, types):  # Fixed shapes are advised only if they would help.
            translate(graph, infer_types(graph, fixed), as_file=True)
        raise UnsupportedError(f"{error}; give the inputs fixed shapes") from None


def save_onnx(model: Graph, path: Path, input_shapes: Shapes | None = None) -> None:
    try:
        content = export_onnx(model, input_shapes).SerializeToString()
    except EncodeError:
        raise LimitError("the model is larger than the 2 GiB that an ONNX file can hold") from None
    write_atomically(path, content)
