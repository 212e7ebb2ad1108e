"""Col2Im: blocks, added back into the image that they were cut from."""

from __future__ import annotations

from ohai.converter.algebra.movement import arange, cut, full, gather, size, unsqueeze
from ohai.converter.algebra.reshaping import element_count, merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule


@rule("Col2Im")
def columns_to_image(node: SourceNode, x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    """An element's place in the flat, padded image is its block's, plus its own in the block."""
    count = len(image.entries())
    strides, dilations = (node.get(name) or (1,) * count for name in ("strides", "dilations"))
    pads = node.get("pads") or (0,) * (2 * count)
    lengths = [gather(image, axis, 0) for axis in range(count)]
    padded = [length + (pads[axis] + pads[count + axis]) for axis, length in enumerate(lengths)]
    corners = offsets = node.builder.integers([0])
    for axis, length in enumerate(padded):
        span = (gather(block, axis, 0) - 1) * dilations[axis] + 1
        corners = _flat_sums(corners * length, arange(0, length - span + 1, strides[axis]))
        offsets = _flat_sums(offsets * length, arange(0, span, dilations[axis]))

    batch, channels = size(x, 0), size(x, 1) / size(offsets, 0)
    blocks = reshape(x, [batch, channels, size(offsets, 0), size(corners, 0)])
    zeros = full(node.builder, [element_count(x, padded), batch * channels], 0, x.dtype)
    places = unsqueeze(_flat_sums(offsets, corners), [1])
    sums = node.builder.emit("TensorScatterAdd", zeros, places, merge(blocks, 2, 2).move(0, 1))
    y = reshape(sums.move(0, 1), [batch, channels, *padded])
    for axis, length in enumerate(lengths):
        if pads[axis] or pads[count + axis]:
            y = cut(y, 2 + axis, pads[axis], length + pads[axis])
    return y


def _flat_sums(outer: Tensor, inner: Tensor) -> Tensor:
    return reshape(unsqueeze(outer, [1]) + inner, [-1])
