"""The tables of rules by operator, and what a rule is told of its node."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from ohai.converter.algebra.arithmetic import clip, maximum, tanh
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.reading import StoredNode
from ohai.converter.tflite.schema import FusedActivation
from ohai.converter.tflite.tensors import StoredTensor
from ohai.errors import ModelError, UnsupportedError

Rule = Callable[..., Tensor | Sequence[Tensor]]
_Rule = TypeVar("_Rule", bound=Rule)

RULES: dict[str, Rule] = {}
CUSTOM_RULES: dict[str, Rule] = {}

_BOUNDS = {
    FusedActivation.RELU: (0, math.inf),
    FusedActivation.RELU_N1_TO_1: (-1, 1),
    FusedActivation.RELU6: (0, 6),
}


def rule(*kinds: str, is_custom: bool = False) -> Callable[[_Rule], _Rule]:
    """The function takes the node, and then its inputs."""

    def register(function: _Rule) -> _Rule:
        (CUSTOM_RULES if is_custom else RULES).update(dict.fromkeys(kinds, function))
        return function

    return register


class Context(Protocol):
    builder: GraphBuilder

    def stored(self, tensor: StoredTensor) -> Tensor: ...

    def call(self, index: int, arguments: Sequence[Tensor]) -> list[Tensor]: ...


class SourceNode:
    def __init__(self, node: StoredNode, context: Context) -> None:
        self.kind = node.kind
        self.inputs, self.outputs = node.inputs, node.outputs
        self.custom_options = node.custom_options
        self.context = context
        self.builder = context.builder
        self._options = node.options

    def __getitem__(self, option: str) -> Any:
        """As in LiteRT, each option is 0 in a node that has none."""
        return self._options.get(option, 0)

    def stored(self, position: int) -> Tensor:
        """An input's own integers, where its argument has the numbers that they stand for."""
        tensor = self.inputs[position]
        if tensor is None:
            raise ModelError(f"input {position} is missing")
        return self.context.stored(tensor)

    def channels(self, x: Tensor) -> int:
        """The last size of the first input `x`, or else what the file declares. -1 if it varies."""
        declared = self.inputs[0].shape if self.inputs[0] else ()
        return x.shape[-1] if x.shape[-1] >= 0 else max(declared[-1:], default=-1)

    def activated(self, y: Tensor) -> Tensor:
        """The result after the node's fused activation."""
        kind = self["activation"]
        if kind in _BOUNDS:
            return self._clamped(y, *_BOUNDS[kind])
        if kind not in (FusedActivation.NONE, FusedActivation.TANH):
            raise UnsupportedError(f"the fused activation {kind} is not supported")
        return tanh(y) if kind else y

    def _clamped(self, y: Tensor, low: float, high: float) -> Tensor:
        """Converters often choose the result's grid so that it does the clamping."""
        result = self.outputs[0]
        if result.grid is not None:
            bounds = np.iinfo(result.dtype)
            least, most = result.grid.dequantize(np.array([bounds.min + 0.49, bounds.max - 0.49]))
            if low <= least and most <= high:
                return y
        return maximum(y, low) if high == math.inf and not y.is_float else clip(y, low, high)
