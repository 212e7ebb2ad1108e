"""Operators that reorder elements."""

from __future__ import annotations

from ohai.converter.algebra import layout
from ohai.converter.algebra.movement import size, size_list
from ohai.converter.algebra.reshaping import merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.ops.layout import TO_NHWC


@rule("Transpose")
def transpose(node: SourceNode, x: Tensor) -> Tensor:
    return x.transpose(node.get("perm", reversed(range(x.rank))))


@rule("DepthToSpace")
def depth_to_space(node: SourceNode, x: Tensor) -> Tensor:
    return layout.depth_to_space(x, node["blocksize"], node.choice("mode", "DCR", "CRD"))


@rule("SpaceToDepth")
def space_to_depth(node: SourceNode, x: Tensor) -> Tensor:
    block = node["blocksize"]
    y = layout.space_to_depth(x, block).transpose(TO_NHWC)
    if node.choice("mode", "DCR", "CRD") == "CRD":
        blocks = reshape(y, [*size_list(y)[:3], block**2, size(x, 1)])
        y = merge(blocks.move(3, 4), 1, 1, 1, 2)
    return y.viewed(TO_NHWC)
