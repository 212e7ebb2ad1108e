"""Writes a model as ONNX, keeping its unknown dimensions where the operators allow."""

from __future__ import annotations

import functools

import numpy as np
import onnx
from google.protobuf.message import EncodeError

from ohai.errors import LimitError, UnsupportedError
from ohai.format.onnx.translation import Known, translate
from ohai.graph import Graph, Operand, Value
from ohai.ops.third_party import blob_of
from ohai.passes.normalize import normalize, require_supported
from ohai.passes.samples import samples
from ohai.passes.survey import Shapes, declared_types
from ohai.shapes.inference import infer_types
from ohai.support.files import Path, write_atomically

# A size is taken to be fixed if it is the same in all of these that the model accepts, so they lie
# far apart. Without 1, which broadcasting and squeezing treat as special.
_TRIAL_SIZES = [(2, 64), (3, 448), (5, 7), (7, 12), (4, 96), (6, 3), (8, 8), (32, 32), (9, 1280)]
# For models that take only one at a time, whatever they declare.
_SINGLE_SIZES = [(1, size) for _, size in _TRIAL_SIZES]
_ADVICE = "give the inputs fixed shapes"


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
    types = declared_types(graph, input_shapes or {}, least_size=-1)
    if all(given.is_known for given in types):
        return translate(graph, infer_types(graph, types))
    trials = list(samples(graph, types, _TRIAL_SIZES)) or list(samples(graph, types, _SINGLE_SIZES))
    if len(trials) < 2:
        raise UnsupportedError(f"cannot tell which sizes the model's inputs may have; {_ADVICE}")
    try:
        return translate(graph, functools.reduce(_common, trials))
    except UnsupportedError as error:
        translate(graph, trials[0])  # Fixed shapes are advised only if they would help.
        raise UnsupportedError(f"{error}; {_ADVICE}") from None


def save_onnx(model: Graph, path: Path, input_shapes: Shapes | None = None) -> None:
    try:
        content = export_onnx(model, input_shapes).SerializeToString()
    except EncodeError:
        raise LimitError("the model is larger than the 2 GiB that an ONNX file can hold") from None
    write_atomically(path, content)


def _common(first: Known, second: Known) -> dict[Value, Operand]:
    """What two trials agree on."""
    common = {}
    for value, a in first.items():
        b = second.get(value)
        if b is not None and a.rank == b.rank:
            shape = tuple(m if m == n else -1 for m, n in zip(a.shape, b.shape, strict=True))
            common[value] = Operand(a.dtype, shape, a.data if _same_data(a, b) else None)
    return common


def _same_data(a: Operand, b: Operand) -> bool:
    if a.data is None or b.data is None:
        return False
    return a.data is b.data or np.array_equal(a.data, b.data, equal_nan=a.dtype.kind == "f")
