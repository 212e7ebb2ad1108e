"""Operators that join tensors."""

from __future__ import annotations

from ohai.converter.algebra.movement import concat, stack
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.arithmetic import require_one_type
from ohai.converter.tflite.rules.registry import SourceNode, rule


@rule("CONCATENATION")
def concatenation(node: SourceNode, *parts: Tensor) -> Tensor:
    require_one_type(*parts)
    return node.activated(concat(parts, node["axis"]))


@rule("PACK")
def pack(node: SourceNode, *parts: Tensor) -> Tensor:
    require_one_type(*parts)
    return stack(parts, node["axis"])
