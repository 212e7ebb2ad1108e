"""Slices and splits."""

from __future__ import annotations

from ohai.converter.algebra import movement, symbols
from ohai.converter.algebra.movement import gather, size
from ohai.converter.algebra.slicing import cut_either_way, split_by
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.ops.slicing import StridedSlice


@rule("Slice")
def sliced(
    node: SourceNode,
    x: Tensor,
    starts: Tensor | None = None,
    ends: Tensor | None = None,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    integers = node.builder.integers
    starts = integers(node["starts"]) if starts is None else starts
    ends = integers(node["ends"]) if ends is None else ends
    count = len(starts.entries())
    axes = node.parameter("axes", axes)
    axes = integers(range(count)) if axes is None else axes
    steps = integers([1] * count) if steps is None else steps
    if axes.data is None:
        shape = symbols.fresh_shape(x.rank)
        return node.builder.emit(StridedSlice(), x, starts, ends, axes, steps, shape=shape)
    if steps.data is not None and min(steps.entries(), default=1) < 0:
        # Where just one axis gets shorter, devices copy the others, even one that is reversed.
        for index, axis in enumerate(axes.entries()):
            x = cut_either_way(x, axis, *(gather(v, index, 0) for v in (starts, ends, steps)))
        return x
    return movement.strided_slice(x, starts, ends, axes.entries(), steps)


@rule("Split")
def split(node: SourceNode, x: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
    axis, count = x.axis(node["axis"]), node.output_count
    lengths = node.parameter("split", lengths)
    node.choice("num_outputs", count)
    if lengths is None:
        piece = (size(x, axis) + (count - 1)) / count
        last = size(x, axis) - piece * (count - 1)
        lengths = movement.vector(node.builder, [*[piece] * (count - 1), last])
    return split_by(x, lengths, axis, count)
