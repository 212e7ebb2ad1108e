"""A C program's kernel callbacks, as an observer of a run."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from ohai.capi.arrays import model_tensor, show
from ohai.capi.native import CData, ffi
from ohai.capi.tensor import NdkTensor
from ohai.errors import Error
from ohai.graph import Array, NeedsData, Node, Operand, TensorType, Value, dtypes
from ohai.graph.evaluation import infer
from ohai.support.text import encode

# The result is ignored, so it is not read: some callers' functions return nothing.
_CALLBACK = ffi.typeof(
    "void (*)(OH_AI_TensorHandleArray, OH_AI_TensorHandleArray, OH_AI_CallBackParam)"
)


class Callbacks:
    def __init__(self, before: CData, after: CData) -> None:
        self._before = ffi.cast(_CALLBACK, before)
        self._after = ffi.cast(_CALLBACK, after)

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        if self._before:
            _call(self._before, node, inputs, _expected_outputs(node, inputs))

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if self._after:
            _call(self._after, node, inputs, outputs)


def _expected_outputs(node: Node, inputs: Sequence[Array]) -> Sequence[TensorType | None]:
    """The types that the outputs are going to have, as far as they can be told."""
    if all(isinstance(array, np.ndarray) for array in inputs):
        with contextlib.suppress(NeedsData, Error):
            return infer(node, [Operand.of(array) for array in inputs])
    return [value.type for value in node.outputs]


def _call(callback: CData, node: Node, inputs: Sequence[object], outputs: Sequence[object]) -> None:
    tensors: list[NdkTensor] = []
    try:
        tensors.extend(map(_tensor, node.inputs, inputs))
        count = len(tensors)
        tensors.extend(map(_tensor, node.outputs, outputs))
        for tensor in tensors:
            tensor.is_of_callback = True
        listed = ffi.new("OH_AI_TensorHandle[]", [tensor.handle for tensor in tensors])
        names = [ffi.new("char[]", encode(text)) for text in (node.name, node.op.primitive)]
        callback((count, listed), (len(tensors) - count, listed + count), names)
    finally:
        for tensor in tensors:
            tensor.end()


def _tensor(value: Value, content: object) -> NdkTensor:
    """`content` is an array, a type with no data yet, or something that C cannot read."""
    if not isinstance(content, np.ndarray | TensorType):
        return model_tensor(value.name, dtypes.LIST, (), value.format)
    tensor = model_tensor(value.name, content.dtype, content.shape, value.format)
    if isinstance(content, np.ndarray):
        # Read-only weights are shared with other instances, so the callback gets a copy to spoil.
        show(tensor, np.require(content, requirements=["C", "A", "W"]))
    return tensor
