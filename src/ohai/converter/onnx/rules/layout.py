"""Operators that reorder elements."""

from __future__ import annotations

from ohai.converter.algebra import symbols
from ohai.converter.algebra.movement import size, size_list
from ohai.converter.algebra.reshaping import merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import Format
from ohai.ops.layout import TO_NHWC, DepthToSpace, SpaceToDepth


@rule("Transpose")
def transpose(node: SourceNode, x: Tensor) -> Tensor:
    return x.transpose(node.get("perm", reversed(range(x.rank))))


@rule("DepthToSpace")
def depth_to_space(node: SourceNode, x: Tensor) -> Tensor:
    block, mode = node["blocksize"], node.choice("mode", "DCR", "CRD")
    if block == 1:
        return x
    batch, channels, *plane = x.shape
    plane = [symbols.product((n, block)) for n in plane]
    shape = (batch, *plane, channels // block**2 if channels >= 0 else symbols.fresh())
    return node.builder.emit(
        DepthToSpace(block_size=block, format=Format.NHWC, mode=mode),
        x.transpose(TO_NHWC),
        shape=shape,
    ).viewed(TO_NHWC)


@rule("SpaceToDepth")
def space_to_depth(node: SourceNode, x: Tensor) -> Tensor:
    block = node["blocksize"]
    batch, channels, *plane = x.shape
    plane = [n // block if n >= 0 else symbols.fresh() for n in plane]
    shape = (batch, *plane, symbols.product((channels, block**2)))
    y = node.builder.emit(
        SpaceToDepth(block_size=block, format=Format.NHWC), x.transpose(TO_NHWC), shape=shape
    )
    if node.choice("mode", "DCR", "CRD") == "CRD":
        blocks = reshape(y, [*size_list(y)[:3], block**2, size(x, 1)])
        y = merge(blocks.move(3, 4), 1, 1, 1, 2)
    return y.viewed(TO_NHWC)
