"""An ONNX model as a source."""

from __future__ import annotations

import functools
import os
from collections import ChainMap
from collections.abc import Mapping

import onnx

from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx import functions, oracle, reading
from ohai.converter.onnx.images import ImageFinder
from ohai.converter.onnx.translation import Scope, Translation
from ohai.converter.refusals import Unconvertible
from ohai.converter.source import Counter, Runner, Source, SourceInput, SourceStep
from ohai.errors import Error, UnsupportedError
from ohai.format.onnx.wrapped import fed_inputs, stored_tensors
from ohai.format.schema import Framework
from ohai.graph import Array, DType, Format, Shape
from ohai.support.text import quoted


class OnnxSource(Source):
    framework = Framework.ONNX
    layout = Format.NCHW

    def __init__(self, model: bytes | onnx.ModelProto, path: str | None) -> None:
        """External data is found beside `path`."""
        self._proto = model if isinstance(model, onnx.ModelProto) else reading.parse(model)
        self._file = reading.OnnxFile(self._proto, path)
        graph = self._proto.graph
        self.name, self.path = graph.name, path
        self.outputs = [info.name for info in graph.output]
        read = set(self.outputs).union(*map(functions.names_read, graph.node))
        self.inputs = [_described(info, info.name in read) for info in fed_inputs(graph)]

    def files(self) -> list[str]:
        if self.path is None:
            return []
        entries = (e for tensor in stored_tensors(self._proto) for e in tensor.external_data)
        locations = {entry.value for entry in entries if entry.key == "location"}
        return [self.path, *(os.path.join(os.path.dirname(self.path), x) for x in locations)]

    def image_layout(self, name: str, dtype: DType, shape: Shape) -> Format | None:
        return self._images.layout(name, dtype, shape)

    @functools.cached_property
    def _images(self) -> ImageFinder:
        return ImageFinder(self._proto)

    def translate(
        self, builder: GraphBuilder, inputs: Mapping[str, Tensor], progress: Counter | None
    ) -> dict[str, Tensor]:
        graph, shared = self._proto.graph, Translation(self._proto, self._file.folder, builder)
        scope = Scope(shared, _opsets(self._proto), ChainMap({**inputs}))
        for info in fed_inputs(graph):
            scope.element_type(info.type.tensor_type.elem_type)  # It warns of what is widened.
        weights = [*graph.initializer, *graph.sparse_initializer]
        scope.run(graph.node, self.outputs, weights, progress)
        if shared.refusals:
            raise Unconvertible(shared.refusals)
        return {name: x for name, x in scope.tensors.items() if x is not None}

    def runner(self, shapes: Mapping[str, Shape]) -> Runner:
        return oracle.runner(self._steady(shapes))

    def noisy_runner(self, shapes: Mapping[str, Shape]) -> Runner:
        return oracle.runner(oracle.with_noise(self._steady(shapes)))

    def _steady(self, shapes: Mapping[str, Shape]) -> reading.OnnxFile:
        return oracle.with_open_sizes(oracle.without_chance(self._file), shapes)

    def steps(self) -> list[SourceStep]:
        return [SourceStep(n.name, n.input, n.output) for n in self._proto.graph.node]

    def trace(self, feeds: dict[str, Array]) -> dict[str, Array]:
        model = oracle.with_every_output(self._file)
        names = [info.name for info in model.proto.graph.output]
        typed = {x.name: feeds[x.name].astype(x.dtype, order="C") for x in self.inputs}
        return dict(zip(names, oracle.runner(model)(typed), strict=True))


def _described(info: onnx.ValueInfoProto, is_read: bool) -> SourceInput:
    tensor = info.type.tensor_type
    try:
        if not info.type.HasField("tensor_type"):
            raise UnsupportedError("only tensors are supported, not sequences, maps or optionals")
        converted = reading.element_type(tensor.elem_type)
    except Error as error:
        raise error.at(f"input {quoted(info.name)}") from None
    sizes = (max(d.dim_value, -1) if d.HasField("dim_value") else -1 for d in tensor.shape.dim)
    shape = tuple(sizes) if tensor.HasField("shape") else None
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return SourceInput(info.name, dtype, converted, shape, is_read)


def _opsets(model: onnx.ModelProto) -> dict[str, int]:
    opsets = {"": 1} | functions.opsets_of(model.opset_import)
    if opsets[""] > (newest := onnx.defs.onnx_opset_version()):
        raise UnsupportedError(
            f"the model uses opset {opsets['']}, and the onnx package knows {newest}; upgrade it"
        )
    return opsets
