"""Slices and splits."""

from __future__ import annotations

from ohai.converter.algebra import movement, symbols
from ohai.converter.algebra.arithmetic import minimum
from ohai.converter.algebra.movement import END, cut, gather, size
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
            x = _cut_either_way(x, axis, *(gather(v, index, 0) for v in (starts, ends, steps)))
        return x
    return movement.strided_slice(x, starts, ends, axes.entries(), steps)


def _cut_either_way(x: Tensor, axis: int, start: Tensor, end: Tensor, step: Tensor) -> Tensor:
    """Devices would start a backward slice one past the last element, if it asks for that."""
    first, limit = start.number, end.number
    if (step.number or 0) >= 0 or (first is not None and first <= 0):
        return cut(x, axis, start, end, step)
    if first is None or limit is None:
        return cut(x, axis, minimum(start, size(x, axis) - 1), end, step)
    if first >= END - 1:
        return cut(x, axis, -1, end, step)
    # A forward slice keeps within the axis by itself, whatever its size.
    lowest = 0 if limit <= -END else END if limit == -1 or limit >= END else int(limit) + 1
    return cut(cut(x, axis, lowest, int(first) + 1), axis, -1, -END, step)


@rule("Split")
def split(node: SourceNode, x: Tensor, lengths: Tensor | None = None) -> list[Tensor]:
    axis, count = x.axis(node["axis"]), node.output_count
    lengths = node.parameter("split", lengths)
    node.choice("num_outputs", count)
    if lengths is None:
        piece = (size(x, axis) + (count - 1)) / count
        last = size(x, axis) - piece * (count - 1)
        lengths = movement.vector(node.builder, [*[piece] * (count - 1), last])
    if lengths.data is not None and all(lengths.entries()):  # An empty piece crashes a device.
        return movement.split(x, lengths.entries(), axis)
    pieces, start = [], node.builder.integers(0)
    for index in range(count):
        end = start + gather(lengths, index, 0)
        pieces.append(cut(x, axis, start, end))
        start = end
    return pieces
