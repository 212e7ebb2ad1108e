"""Resizing."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra.arithmetic import floor, maximum, minimum
from ohai.converter.algebra.movement import arange, dimensions, gather, size
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.errors import ShapeError
from ohai.graph import Format, dtypes
from ohai.ops.attributes import CoordinateTransformMode, NearestMode, ResizeMethod
from ohai.ops.image import Resize

_NEAREST = Resize(format=Format.NHWC, method=ResizeMethod.NEAREST, nearest_mode=NearestMode.FLOOR)


def _resized(op: Resize, x: Tensor, plane: Tensor) -> Tensor:
    if x.rank != 4 or plane.shape != (2,):
        raise ShapeError("it takes an image of four axes, and two sizes")
    return x.builder.emit(op, x, plane, shape=(x.shape[0], *dimensions(plane), x.shape[3]))


@rule("RESIZE_BILINEAR")
def bilinear(node: SourceNode, x: Tensor, plane: Tensor) -> Tensor:
    mode = CoordinateTransformMode.ASYMMETRIC
    if node["align_corners"]:
        mode = CoordinateTransformMode.ALIGN_CORNERS
    elif node["half_pixel_centers"]:
        mode = CoordinateTransformMode.HALF_PIXEL
    return _resized(Resize(format=Format.NHWC, coordinate_transform_mode=mode), x, plane)


@rule("RESIZE_NEAREST_NEIGHBOR")
def nearest(node: SourceNode, x: Tensor, plane: Tensor) -> Tensor:
    """The primitive where it picks the same pixels, and otherwise a gather along each axis."""
    picks = {axis: _picks(node, size(x, axis), gather(plane, axis - 1, 0)) for axis in (1, 2)}
    if all(_is_primitive(node, x.shape[axis], each) for axis, each in picks.items()):
        return _resized(_NEAREST, x, plane)
    return gather(gather(x, picks[1], 1), picks[2], 2)


def _picks(node: SourceNode, length: Tensor, output: Tensor) -> Tensor:
    """In single precision, as LiteRT works them out."""
    before, after = length.real(), output.real()
    positions = arange(0, output).real() + 0.5 * node["half_pixel_centers"]
    if node["align_corners"]:
        positions = positions * ((before - 1) / maximum(after - 1, 1)) + 0.5
    else:
        positions = positions * (before / after)
    return minimum(floor(positions).cast(dtypes.INT32), length - 1)


def _is_primitive(node: SourceNode, length: int, picks: Tensor) -> bool:
    if picks.data is None:
        return not node["align_corners"] and not node["half_pixel_centers"]
    return np.array_equal(_NEAREST.samples(length, picks.data.size).indices[:, 0], picks.data)
