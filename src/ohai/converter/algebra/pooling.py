"""Pools, with the channels first. What the primitives cannot do is done on gathered windows."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ohai.converter.algebra import windows
from ohai.converter.algebra.arithmetic import reduce, total
from ohai.converter.algebra.movement import full, size_list
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.algebra.windows import Axis
from ohai.graph import Format, dtypes
from ohai.ops.attributes import ReduceMode
from ohai.ops.pooling import AvgPoolFusion, MaxPoolFusion, Pooling

# Devices refuse a pool with more padding.
_MOST_PADDING = 50


def global_pool(x: Tensor, pool: type[Pooling]) -> Tensor:
    shape = (x.shape[0], 1, 1, x.shape[1])
    op = pool(format=Format.NHWC, global_=True, strides=(1, 1))
    y = x.builder.emit(op, windows.as_image(x), shape=shape)
    return windows.from_image(y, x.rank)


def average_pool(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    """Padding does not count."""
    if _is_primitive(x, axes):
        return _pool(x, axes, AvgPoolFusion)
    return window_sums(x, axes) / window_sums(
        full(x.builder, [1, 1, *size_list(x)[2:]], 1, x.dtype), axes
    )


def max_pool(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    if x.dtype in (dtypes.INT8, dtypes.UINT8):  # Devices take no bytes without a scale.
        return max_pool(x.real(), axes).cast(x.dtype)
    if _is_primitive(x, axes):
        return _pool(x, axes, MaxPoolFusion)
    for place, axis in enumerate(axes, 2):
        x = reduce(windows.taps(x, place, axis, lowest(x)), ReduceMode.ReduceMax, [place + 1])
    return x


def lowest(x: Tensor) -> float:
    """The padding that never wins a maximum."""
    return -math.inf if x.is_float else np.iinfo(x.dtype).min


def window_sums(x: Tensor, axes: Sequence[Axis]) -> Tensor:
    for place, axis in enumerate(axes, 2):
        x = total(windows.taps(x, place, axis, 0), [place + 1])
    return x


def _is_primitive(x: Tensor, axes: Sequence[Axis]) -> bool:
    simple = all(a.extent == a.kernel and max(a.before, a.after) <= _MOST_PADDING for a in axes)
    return simple and x.is_float and len(axes) <= 2 and axes[0].same != "SAME_LOWER"


def _pool(x: Tensor, axes: Sequence[Axis], pool: type[Pooling]) -> Tensor:
    image, (height, width) = windows.as_image(x), windows.planar(axes)
    batch, rows, columns, channels = image.shape
    op = pool(
        format=Format.NHWC,
        kernel_size=(height.kernel, width.kernel),
        strides=(height.stride, width.stride),
        pad_mode=windows.pad_mode(height, width),
        pad=windows.pad_list(height, width),
    )
    y = x.builder.emit(
        op, image, shape=(batch, height.output(rows), width.output(columns), channels)
    )
    return windows.from_image(y, x.rank)
