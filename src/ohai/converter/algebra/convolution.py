"""Convolutions of any rank, with the channels first. The primitives are two-dimensional."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from ohai.converter.algebra import symbols, windows
from ohai.converter.algebra.movement import (
    END,
    along,
    concat,
    cut,
    full,
    gather,
    pad,
    size,
    size_list,
    sizes,
    split,
)
from ohai.converter.algebra.reshaping import element_count, merge, reshape
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.algebra.windows import Axis
from ohai.graph import Format
from ohai.ops.convolution import Conv2DFusion, Conv2dTransposeFusion


def convolve(x: Tensor, w: Tensor, bias: Tensor | None, axes: Sequence[Axis], group: int) -> Tensor:
    if len(axes) > 2:
        y = _convolve_slices(x, w, axes, group)
        return y if bias is None else y + along(bias, 1, y.rank)
    if axes[0].same == "SAME_LOWER":
        x, axes = windows.with_zeros(x, axes), [axis.unpadded for axis in axes]
    image, (height, width) = windows.as_image(x), windows.planar(axes)
    batch, rows, columns, _ = image.shape
    y = x.builder.emit(
        Conv2DFusion(
            group=group,
            in_channel=w.shape[1] * group,
            out_channel=w.shape[0],
            **_attributes(height, width),
        ),
        image,
        windows.as_image(w),
        *([] if bias is None else [bias]),
        shape=(batch, height.output(rows), width.output(columns), w.shape[0]),
    )
    return windows.from_image(y, x.rank)


def _convolve_slices(x: Tensor, w: Tensor, axes: Sequence[Axis], group: int) -> Tensor:
    """A sum over the kernel's first axis, with that axis of the input joined to the batch."""
    depth, *rest = axes
    x = windows.padded(x, 2, depth, 0)
    terms = []
    for tap in range(depth.kernel):
        start = tap * depth.dilation
        slices = cut(x, 2, start, start + 1 - depth.extent or END, depth.stride)
        batch = merge(slices.move(2, 1), 2, *[1] * (x.rank - 2))
        terms.append(convolve(batch, gather(w, tap, 2), None, rest, group))
    y = functools.reduce(Tensor.__add__, terms)
    return reshape(y, [size(x, 0), size(slices, 2), *size_list(y)[1:]]).move(1, 2)


def deconvolve(
    x: Tensor, w: Tensor, bias: Tensor | None, axes: Sequence[Axis], group: int
) -> Tensor:
    if len(axes) > 2:
        y = _deconvolve_slices(x, w, axes, group)
        return y if bias is None else y + along(bias, 1, y.rank)
    if group == 1 or w.shape[:2] == (group, 1):
        return _spread(x, w, bias, axes, group)
    # Devices take one group, or one for each channel.
    lengths = [w.shape[0] // group] * group
    pairs = zip(split(x, lengths, 1), split(w, lengths, 0), strict=True)
    y = concat([_spread(part, weights, None, axes, 1) for part, weights in pairs], 1)
    return y if bias is None else y + along(bias, 1, y.rank)


def _deconvolve_slices(x: Tensor, w: Tensor, axes: Sequence[Axis], group: int) -> Tensor:
    """Each tap of the kernel's first axis adds to one of `stride` interleaved phases."""
    depth, *rest = axes
    batch = merge(x.move(2, 1), 2, *[1] * (x.rank - 2))
    spare = (depth.extent - 1) // depth.stride
    phases: dict[int, Tensor] = {}
    for tap in range(depth.kernel):
        slices = deconvolve(batch, gather(w, tap, 2), None, rest, group).move(1, -1)
        plane = size_list(slices)[1:]
        rows = reshape(slices, [size(x, 0), size(x, 2), element_count(x, plane)])
        shift, phase = divmod(tap * depth.dilation, depth.stride)
        rows = pad(rows, [(0, 0), (shift, spare - shift), (0, 0)])
        phases[phase] = phases[phase] + rows if phase in phases else rows
    zeros = full(x.builder, sizes(rows), 0, rows.dtype)
    y = concat([phases.get(phase, zeros) for phase in range(depth.stride)], 2)
    y = reshape(y, [size(x, 0), size(rows, 1) * depth.stride, size(rows, 2)])
    excess = (spare + 1) * depth.stride - depth.extent + depth.after
    y = pad(y, [(0, 0), (0, max(0, -excess)), (0, 0)])
    y = cut(y, 1, depth.before, -excess if excess > 0 else END)
    return reshape(y, [*size_list(y)[:2], *plane]).move(-1, 1)


def _spread(x: Tensor, w: Tensor, bias: Tensor | None, axes: Sequence[Axis], group: int) -> Tensor:
    image, plane = windows.as_image(x), windows.planar(axes)
    outputs = [
        (n - 1) * axis.stride + axis.extent - axis.before - axis.after
        if n >= 0
        else symbols.fresh()
        for n, axis in zip(image.shape[1:3], plane, strict=True)
    ]
    y = x.builder.emit(
        Conv2dTransposeFusion(
            group=group,
            in_channel=w.shape[0],
            out_channel=w.shape[1] * group,
            pad=(0, 0, 0, 0),
            output_paddings=tuple(max(0, -axis.after) for axis in plane),
            **_attributes(*(axis._replace(after=max(0, axis.after)) for axis in plane)),
        ),
        image,
        windows.as_image(w),
        *([] if bias is None else [bias]),
        shape=(image.shape[0], *outputs, w.shape[1] * group),
    )
    return windows.from_image(y, x.rank)


def _attributes(height: Axis, width: Axis) -> dict[str, Any]:
    return {
        "format": Format.NHWC,
        "kernel_size": (height.kernel, width.kernel),
        "stride": (height.stride, width.stride),
        "dilation": (height.dilation, width.dilation),
        "pad_mode": windows.pad_mode(height, width),
        "pad_list": windows.pad_list(height, width),
    }
