"""Sampling a tensor at computed positions."""

from __future__ import annotations

import functools
import itertools

from ohai.converter.algebra.arithmetic import clip, floor, maximum, where
from ohai.converter.algebra.movement import along, arange, gather, size, size_list, unsqueeze
from ohai.converter.algebra.reshaping import merge
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.image.resize import cubic_weights
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.graph import dtypes
from ohai.ops.unary import Round

_GRID_CUBIC_COEFFICIENT = -0.75


@rule("GridSample")
def grid_sample(node: SourceNode, x: Tensor, grid: Tensor) -> Tensor:
    """A weighted sum of rows gathered from x as [N * pixels, C]."""
    count = x.rank - 2
    pixels = merge(x.move(1, -1), count + 1, 1).real()
    lengths = size_list(x)[2:]
    # The grid lists the last axis first.
    taps = [_taps(node, gather(grid, count - 1 - i, -1), n) for i, n in enumerate(lengths)]
    batch = along(arange(0, size(x, 0)), 0, count + 1)
    terms = []
    for corner in itertools.product(*taps):
        row = batch
        for (index, _), length in zip(corner, lengths, strict=True):
            row = row * length + index
        weight = functools.reduce(Tensor.__mul__, (weight for _, weight in corner))
        terms.append(gather(pixels, row, 0) * unsqueeze(weight, [-1]))
    return functools.reduce(Tensor.__add__, terms).move(-1, 1).cast(x.dtype)


def _taps(node: SourceNode, coordinate: Tensor, length: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The indices and weights along one axis, for coordinates from -1 to 1."""
    mode = node.choice("mode", "linear", "bilinear", "nearest", "cubic", "bicubic")
    padding = node.choice("padding_mode", "zeros", "border", "reflection")
    margin = 0 if node["align_corners"] else 0.5
    last = length.cast(coordinate.dtype) - 1
    span = last + 2 * margin
    position = (coordinate + 1) * 0.5 * span - margin

    def folded(place: Tensor) -> Tensor:
        if padding == "reflection":
            place = span - abs((place + margin) % maximum(span * 2, 1) - span) - margin
        return clip(place, 0, last)

    if padding != "zeros" and "cubic" not in mode:
        position = folded(position)
    if mode == "nearest":
        taps = [(position.apply(Round()), position.like(1))]
    elif "linear" in mode:
        taps = [(tap := floor(position) + i, 1 - abs(tap - position)) for i in (0, 1)]
    else:
        places = [floor(position) + i for i in (-1, 0, 1, 2)]
        taps = [(p, cubic_weights(abs(p - position), _GRID_CUBIC_COEFFICIENT)) for p in places]
    if padding == "zeros":
        taps = [(place, where(folded(place).differs(place), 0, weight)) for place, weight in taps]
    # Bounded again as integers, because a NaN in the grid passes the first bounds.
    return [(clip(folded(p).cast(dtypes.INT32), 0, length - 1), weight) for p, weight in taps]
