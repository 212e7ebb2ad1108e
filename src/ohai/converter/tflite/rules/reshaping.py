"""Operators that change only a shape."""

from __future__ import annotations

from ohai.converter.algebra import movement, symbols
from ohai.converter.algebra.reshaping import reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError


@rule("RESHAPE")
def reshaped(node: SourceNode, x: Tensor, target: Tensor | None = None) -> Tensor:
    if target is not None and target.rank == 1:
        return reshape(x, target)
    listed = node["new_shape"] or ()
    return reshape(x, () if listed == (0,) else listed)  # That is how old files write a scalar.


@rule("EXPAND_DIMS")
def expand_dims(node: SourceNode, x: Tensor, axis: Tensor) -> Tensor:
    return movement.unsqueeze(x, axis.ints("the axis"))


@rule("SQUEEZE")
def squeeze(node: SourceNode, x: Tensor) -> Tensor:
    if node["squeeze_dims"]:
        return movement.squeeze(x, set(map(x.axis, node["squeeze_dims"])))
    if not symbols.is_static(x.shape):
        raise UnsupportedError("without a list of axes it needs fixed input shapes")
    return movement.squeeze(x, [axis for axis, length in enumerate(x.shape) if length == 1])
