"""Resampling of images."""

from __future__ import annotations

import math

import numpy as np

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source, Untranslatable
from ohai.format.onnx.registry import FLOATS, require_type, rule
from ohai.graph import Array, Shape, dtypes
from ohai.ops.attributes import CoordinateTransformMode, ResizeMethod
from ohai.ops.image import Resize, Samples
from ohai.ops.layout import TO_NCHW, TO_NHWC

_COORDINATES = {
    CoordinateTransformMode.ASYMMETRIC: "asymmetric",
    CoordinateTransformMode.ALIGN_CORNERS: "align_corners",
    CoordinateTransformMode.HALF_PIXEL: "half_pixel",
}


@rule(Resize)
def resize(
    b: OnnxBuilder, op: Resize, results: Results, x: OnnxTensor, *size: OnnxTensor
) -> Source:
    """ONNX's Resize where it means the same, and otherwise the pixels one by one.

    Runtimes find source positions in floating point, which can tip a nearest neighbour over.
    """
    if op.method != ResizeMethod.NEAREST:
        require_type(x, FLOATS)
    result, factors = results[0], _whole_factors(x, results[0], *size)
    is_asymmetric = op.coordinate_transform_mode == CoordinateTransformMode.ASYMMETRIC
    if op.method == ResizeMethod.LINEAR:
        sizes = _target(b, x, result, factors, *size)
        return _onnx_resize(b, op, x, None, b.op("Concat", *sizes, axis=0), mode="linear")
    y: Source = x
    if op.method == ResizeMethod.NEAREST and is_asymmetric:
        if factors and x.dtype.kind == "f" and all(n.bit_count() == 1 for n in factors):
            scales = np.array([1, 1, *factors], np.float32)
            return _onnx_resize(b, op, x, scales, None, mode="nearest", nearest_mode="floor")
        if -1 in x.dims[1:3] + result.dims[1:3]:
            for axis, length in enumerate(_target(b, x, result, factors, *size)[2:], 1):
                y = b.op("Gather", y, _floored_positions(b, b.size_of(x, axis), length), axis=axis)
            return y
    for axis in (1, 2):
        y = _resample(b, y, x, axis, op.samples(x.size(axis), result.size(axis)))
    return y


def _whole_factors(
    x: OnnxTensor, result: OnnxTensor, size: OnnxTensor | None = None
) -> Shape | None:
    """How many times larger the height and width become, if both are whole numbers."""
    if -1 not in x.dims[1:3] + result.dims[1:3]:
        ratios = [result.size(axis) / x.size(axis) for axis in (1, 2)]
    elif size is not None and size.dtype.kind == "f" and size.data is not None:
        ratios = size.data.ravel()[_spatial(size)].tolist()
    else:
        return None
    return tuple(map(int, ratios)) if all(ratio.is_integer() for ratio in ratios) else None


def _target(
    b: OnnxBuilder,
    x: OnnxTensor,
    result: OnnxTensor,
    factors: Shape | None,
    size: OnnxTensor | None = None,
) -> list[Source]:
    """The result's sizes in NCHW order, each as a vector of one."""
    sizes = [b.size_of(x, 0), b.size_of(x, 3)]
    for axis in (1, 2):
        if result.dims[axis] >= 0:
            sizes.append(b.size_of(result, axis))
        elif factors:
            sizes.append(b.op("Mul", b.size_of(x, axis), np.array(factors[axis - 1], np.int64)))
        elif size is not None and size.dtype.kind == "i" and size.shape in ((2,), (4,)):
            index = np.array(_spatial(size).start + axis - 1, np.int64)
            sizes.append(b.op("Gather", b.cast(size, dtypes.INT64), index))
        else:
            raise Untranslatable("it needs a fixed height and width")
    return [b.reshape(length, (1,)) for length in sizes]


def _spatial(size: OnnxTensor) -> slice:
    return slice(1, 3) if math.prod(size.shape) == 4 else slice(0, 2)


def _onnx_resize(
    b: OnnxBuilder,
    op: Resize,
    x: OnnxTensor,
    scales: Array | None,
    sizes: Source | None,
    **mode: str,
) -> Source:
    mode["coordinate_transformation_mode"] = _COORDINATES[op.coordinate_transform_mode]
    resized = b.op("Resize", b.transpose(x, TO_NCHW), None, scales, sizes, **mode)
    return b.transpose(resized, TO_NHWC)


def _floored_positions(b: OnnxBuilder, length_in: Source, length_out: Source) -> Source:
    zero, one = np.array(0, np.int64), np.array(1, np.int64)
    outputs = b.op("Range", zero, b.reshape(length_out, ()), one)
    return b.op("Div", b.op("Mul", outputs, length_in), length_out)


def _resample(b: OnnxBuilder, y: Source, like: OnnxTensor, axis: int, samples: Samples) -> Source:
    taps = [b.op("Gather", y, indices, axis=axis) for indices in samples.indices.T]
    if len(taps) == 1:
        return taps[0]
    weights = samples.weights.T.astype(like.dtype).reshape(len(taps), -1, *(1,) * (3 - axis))
    return b.op("Sum", *(b.op("Mul", tap, w) for tap, w in zip(taps, weights, strict=True)))
