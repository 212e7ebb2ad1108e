"""RoiAlign, from rows gathered out of the images as [N * H * W, C]."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from ohai.converter.algebra.arithmetic import clip, floor, maximum, minimum, reduce, total
from ohai.converter.algebra.movement import along, arange, concat, gather, size, unsqueeze
from ohai.converter.algebra.reshaping import merge
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.attributes import ReduceMode
from ohai.ops.unary import Ceil


class _Tap(NamedTuple):
    """One neighbour of each sample along an axis, as [regions, bins, samples]."""

    place: Tensor
    weight: Tensor


@rule("RoiAlign")
def roi_align(node: SourceNode, x: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
    is_average = node.choice("mode", "avg", "max") == "avg"
    height, width = size(x, 2), size(x, 3)
    rows = _taps(node, boxes, 1, height, node["output_height"], is_average)
    columns = _taps(node, boxes, 0, width, node["output_width"], is_average)
    pixels, first_row = merge(x.move(1, -1), 3, 1), along(images * height, 0, 3)

    def grid(down: Tensor, across: Tensor) -> tuple[Tensor, Tensor]:
        """To broadcast to [regions, bins down, bins across, samples down, samples across]."""
        return unsqueeze(down, [2, 4]), unsqueeze(across, [1, 3])

    terms = []
    for row, column in itertools.product(rows, columns):
        index = Tensor.__add__(*grid((first_row + row.place) * width, column.place))
        weight = merge(Tensor.__mul__(*grid(row.weight, column.weight)), 1, 1, 1, 2, 0)
        terms.append(gather(pixels, merge(index, 1, 1, 1, 2), 0) * weight)
    if is_average:
        return total(functools.reduce(Tensor.__add__, terms), [3]).move(-1, 1)
    # ONNX takes the greatest of the weighted neighbours, and not of their sums.
    return reduce(functools.reduce(maximum, terms), ReduceMode.ReduceMax, [3]).move(-1, 1)


def _taps(
    node: SourceNode, boxes: Tensor, side: int, length: Tensor, bins: int, is_average: bool
) -> list[_Tap]:
    """All regions get as many samples as the largest. Spare ones repeat the last, or weigh 0."""
    mode = node.choice("coordinate_transformation_mode", "output_half_pixel", "half_pixel")
    scaled = boxes * float(node["spatial_scale"]) - (0.5 if mode == "half_pixel" else 0)
    start, end = (along(gather(scaled, column, 1), 0, 3) for column in (side, side + 2))
    step = (end - start if mode == "half_pixel" else maximum(end - start, 1)) / bins
    if (ratio := node["sampling_ratio"]) > 0:
        count = most = boxes.like(ratio)
    else:
        count = step.apply(Ceil())
        most = reduce(concat([merge(count, 3), boxes.like([1])], 0), ReduceMode.ReduceMax, [0])
    samples, divisor = arange(0, most), maximum(count, 1)
    within = (minimum(samples, divisor - 1) + 0.5) * step / divisor
    position = start + unsqueeze(arange(0, boxes.like(bins)), [1]) * step + within

    last = length.cast(boxes.dtype) - 1
    counts = (samples < count) if is_average else (count > 0)
    share = ((position >= -1) & (position <= last + 1) & counts).cast(boxes.dtype)
    share = share / divisor if is_average else share
    position = clip(position, 0, last)
    low = floor(position)
    return [
        _Tap(low.cast(dtypes.INT32), (1 - (position - low)) * share),
        _Tap(minimum(low + 1, last).cast(dtypes.INT32), (position - low) * share),
    ]
