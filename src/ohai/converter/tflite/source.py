"""A TensorFlow Lite model as a source."""

from __future__ import annotations

from collections.abc import Mapping

from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.refusals import Unconvertible
from ohai.converter.source import Counter, Runner, Source, SourceInput, SourceStep
from ohai.converter.tflite import reading
from ohai.converter.tflite.oracle import Oracle
from ohai.converter.tflite.tensors import StoredTensor
from ohai.converter.tflite.translation import Scope, Translation
from ohai.errors import Error, ModelError
from ohai.format.schema import Framework
from ohai.graph import Array, DType, Format, Shape, dtypes
from ohai.support.text import quoted


class TfliteSource(Source):
    framework = Framework.TFLITE
    layout = Format.NHWC

    def __init__(self, content: bytes, path: str | None) -> None:
        self._model = reading.read(content)
        self._main = main = self._model.subgraphs[0]
        self._oracle = Oracle(content, self._model)
        if len(set(main.inputs)) < len(main.inputs):
            raise ModelError("it lists an input twice")
        self.name, self.path = main.name, path
        self.outputs = [tensor.name for tensor in main.outputs]
        read = {*main.outputs, *(tensor for node in main.nodes for tensor in node.inputs)}
        self.inputs = [_described(tensor, tensor in read) for tensor in main.inputs]

    def image_layout(self, name: str, dtype: DType, shape: Shape) -> Format | None:
        """No axes are moved unless that is asked for, so it matters little which is an image."""
        return None

    def translate(
        self, builder: GraphBuilder, inputs: Mapping[str, Tensor], progress: Counter | None
    ) -> dict[str, Tensor]:
        shared = Translation(self._model, builder)
        scope = Scope(shared, self._main)
        for tensor in self._main.inputs:
            scope.bind(tensor, inputs[tensor.name])
            inputs[tensor.name].value.quantization = tensor.grid
        scope.run(progress)
        if shared.refusals:
            raise Unconvertible(shared.refusals)
        built = {tensor.name: x for tensor, x in scope.tensors.items() if x is not None}
        if any(t.dtype == dtypes.FLOAT16 for t in (*self._main.inputs, *self._main.outputs)):
            builder.warn("float16 inputs and outputs are widened to float32")
        if others := ", ".join(map(quoted, self._model.other_signatures)):
            builder.warn(f"a .ms model has one entry, so these signatures are left out: {others}")
        return built | {tensor.name: scope.stored(tensor) for tensor in self._main.outputs}

    def runner(self, shapes: Mapping[str, Shape]) -> Runner:
        return self._oracle.run

    def noisy_runner(self, shapes: Mapping[str, Shape]) -> Runner:
        return self._oracle.run_noisily

    def steps(self) -> list[SourceStep]:
        return [
            SourceStep(
                node.name, [t.name for t in node.inputs if t], [t.name for t in node.outputs]
            )
            for node in self._main.nodes
        ]

    def trace(self, feeds: dict[str, Array]) -> dict[str, Array]:
        return self._oracle.trace(feeds)


def _described(tensor: StoredTensor, is_read: bool) -> SourceInput:
    try:
        shape = tensor.checked_shape()
        return SourceInput(
            tensor.name, tensor.dtype, tensor.converted_dtype, shape, is_read, tensor.grid
        )
    except Error as error:
        raise error.at(f"input {quoted(tensor.name)}") from None
