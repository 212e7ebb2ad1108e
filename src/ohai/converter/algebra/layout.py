"""Trading channels for pixels, with the channels first."""

from __future__ import annotations

from ohai.converter.algebra import symbols
from ohai.converter.algebra.tensor import Tensor
from ohai.graph import Format
from ohai.ops.layout import TO_NHWC, DepthToSpace, SpaceToDepth


def depth_to_space(x: Tensor, block: int, mode: str = "DCR") -> Tensor:
    if block == 1:
        return x
    batch, channels, *plane = x.shape
    plane = [symbols.product((n, block)) for n in plane]
    shape = (batch, *plane, channels // block**2 if channels >= 0 else symbols.fresh())
    op = DepthToSpace(block_size=block, format=Format.NHWC, mode=mode)
    return x.builder.emit(op, x.transpose(TO_NHWC), shape=shape).viewed(TO_NHWC)


def space_to_depth(x: Tensor, block: int) -> Tensor:
    batch, channels, *plane = x.shape
    plane = [n // block if n >= 0 else symbols.fresh() for n in plane]
    shape = (batch, *plane, symbols.product((channels, block**2)))
    op = SpaceToDepth(block_size=block, format=Format.NHWC)
    return x.builder.emit(op, x.transpose(TO_NHWC), shape=shape).viewed(TO_NHWC)
