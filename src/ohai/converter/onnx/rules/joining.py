"""Concatenation."""

from __future__ import annotations

from ohai.converter.algebra import movement
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule


@rule("Concat")
def concat(node: SourceNode, *parts: Tensor) -> Tensor:
    return movement.concat(parts, node.get("axis", 1))
