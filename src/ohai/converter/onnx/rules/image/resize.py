"""Resize: the primitive where it means the same, and otherwise gathers along each axis."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.arithmetic import clip, floor, maximum, minimum, reduce, total, where
from ohai.converter.algebra.movement import along, arange, gather, size, unsqueeze, vector
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.registry import SourceNode, rule
from ohai.errors import UnsupportedError
from ohai.graph import Format, dtypes
from ohai.ops.attributes import CoordinateTransformMode, NearestMode, ReduceMode, ResizeMethod
from ohai.ops.image import Resize
from ohai.ops.layout import TO_NHWC
from ohai.ops.unary import Ceil, Floor, Round

_TRANSFORMS = (
    "asymmetric",
    "align_corners",
    "half_pixel",
    "pytorch_half_pixel",
    "half_pixel_symmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_METHODS = {
    "nearest": ResizeMethod.NEAREST,
    "linear": ResizeMethod.LINEAR,
    "bilinear": ResizeMethod.LINEAR,
    "cubic": ResizeMethod.CUBIC,
}


class _Stretch(NamedTuple):
    """What happens to one axis. All three are scalars, and only `scale` is a float."""

    length: Tensor
    output: Tensor
    scale: Tensor
    # True if the ratio of the two sizes, which the primitive goes by, gives the right positions.
    is_exact: bool


class _Options:
    def __init__(self, node: SourceNode) -> None:
        self.method = _METHODS[node.choice("mode", *_METHODS)]
        self.transform = node.choice("coordinate_transformation_mode", *_TRANSFORMS)
        self.rounding = node.choice(
            "nearest_mode", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
        )
        self.cubic = node.get("cubic_coeff_a", 0.0)
        self.excludes_outside = bool(node.get("exclude_outside"))
        self.antialias = bool(node.get("antialias")) and self.method != ResizeMethod.NEAREST
        self.outside = node.get("extrapolation_value", 0.0)
        self.crops = self.transform == "tf_crop_and_resize"


@rule("Resize", "Upsample")
def resize(node: SourceNode, x: Tensor, *parameters: Tensor | None) -> Tensor:
    given = [None if p is None or p.is_empty else p for p in parameters]
    roi, scales, outputs = [*([None] if node.version < 11 else []), *given, None, None][:3]
    if node.version < 9:
        scales = node.builder.constant(np.array(node["scales"], np.float32))
    options = _Options(node)
    axes = [x.axis(axis) for axis in node.get("axes") or range(x.rank)]
    if outputs is not None:
        stretches = _from_sizes(node, x, axes, outputs)
    elif scales is not None:
        node.ignore("keep_aspect_ratio_policy")
        stretches = _from_scales(options, x, axes, scales)
    else:
        raise ValueError("it has neither scales nor sizes")
    may_shrink = any((stretch.scale.number or 0) < 1 for stretch in stretches.values())
    if node.version == 10 and options.method == ResizeMethod.NEAREST and may_shrink:
        options.rounding = "up_if_shrinking"  # Opset 10 leaves it open; ONNX Runtime does this.
    if (direct := _primitive(options, x, stretches)) is not None:
        return direct
    if options.method == ResizeMethod.CUBIC and outputs is None and x.data is None:
        node.builder.must_resize = True  # Its tables are little work beside its sixteen taps.
    y = x if options.method == ResizeMethod.NEAREST else x.real()
    for index, axis in enumerate(axes):
        if options.crops and roi is not None:
            region = gather(roi, index, 0), gather(roi, index + len(axes), 0)
            y = _cropped(options, y, axis, stretches[axis], region)
        elif options.transform == "tf_half_pixel_for_nn" or not _is_unchanged(stretches[axis]):
            y = _sampled(options, y, axis, stretches[axis], _positions(options, stretches[axis]))
    return y if y.dtype == x.dtype else _to_integers(y, x)


def _to_integers(y: Tensor, x: Tensor) -> Tensor:
    bounds = np.iinfo(x.dtype)
    return clip(y.apply(Round()), bounds.min, bounds.max).cast(x.dtype)


def _real(x: Tensor) -> Tensor:
    return x.cast(dtypes.FLOAT32)


def _is_unchanged(stretch: _Stretch) -> bool:
    (length,), (output,) = stretch.length.entries(), stretch.output.entries()
    return stretch.is_exact and length == output


def _from_sizes(
    node: SourceNode, x: Tensor, axes: list[int], outputs: Tensor
) -> dict[int, _Stretch]:
    pairs = {axis: (size(x, axis), gather(outputs, i, 0)) for i, axis in enumerate(axes)}
    ratios = {axis: _real(output) / _real(length) for axis, (length, output) in pairs.items()}
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if policy == "stretch":
        return {axis: _Stretch(*pairs[axis], ratios[axis], True) for axis in axes}
    mode = ReduceMode.ReduceMin if policy == "not_larger" else ReduceMode.ReduceMax
    scale = reduce(vector(node.builder, list(ratios.values())), mode, [0])
    return {
        axis: _Stretch(length, (_real(length) * scale + 0.5).cast(dtypes.INT32), scale, False)
        for axis, (length, _) in pairs.items()
    }


def _from_scales(
    options: _Options, x: Tensor, axes: list[int], scales: Tensor
) -> dict[int, _Stretch]:
    stretches = {}
    for index, axis in enumerate(axes):
        length, scale = size(x, axis), gather(scales, index, 0)
        factor = scale.number
        if factor is not None and factor == int(factor):
            stretches[axis] = _Stretch(length, length * int(factor), scale, True)
            continue
        product = _real(length) * scale
        is_exact = product.number is not None and product.number == int(product.number)
        aligns = options.transform == "align_corners"
        if options.crops or (aligns and factor is None):
            raise UnsupportedError(
                f"runtimes disagree on {options.transform} with scales that may not give whole "
                "sizes; export the model with sizes"
            )
        stretches[axis] = _Stretch(length, product.cast(dtypes.INT32), scale, is_exact or aligns)
    return stretches


def _primitive(options: _Options, x: Tensor, stretches: dict[int, _Stretch]) -> Tensor | None:
    changed = {axis: s for axis, s in stretches.items() if not _is_unchanged(s)}
    if x.rank != 4 or not x.is_float or not all(s.is_exact for s in changed.values()):
        return None
    order = next((o for o in (TO_NHWC, (0, 1, 2, 3)) if set(changed) <= set(o[1:3])), None)
    transform = _primitive_transform(options, list(changed.values()))
    if order is None or transform is None or not changed:
        return None
    plane = [changed[axis].output if axis in changed else size(x, axis) for axis in order[1:3]]
    outputs = [symbols.as_dimension(*length.entries()) for length in plane]
    factors = [changed[axis].scale.number if axis in changed else 1 for axis in order[1:3]]
    pairs = zip(outputs, factors, strict=True)
    may_be_one = any(n == 1 or (n < 0 and (factor or 2) <= 1) for n, factor in pairs)
    if transform == CoordinateTransformMode.ALIGN_CORNERS and may_be_one:
        return None  # Devices would divide by 0.
    # Whole factors are written as such, so that the model can still be resized.
    are_whole = all(factor is not None and factor == int(factor) for factor in factors)
    image = x.transpose(order)
    return x.builder.emit(
        Resize(
            format=Format.NHWC,
            method=options.method,
            coordinate_transform_mode=transform,
            cubic_coeff=options.cubic,
            nearest_mode=NearestMode.FLOOR,
        ),
        image,
        x.like([1, *factors, 1]) if are_whole else vector(x.builder, plane),
        shape=(image.shape[0], *outputs, image.shape[3]),
    ).viewed(order)


def _primitive_transform(
    options: _Options, changed: list[_Stretch]
) -> CoordinateTransformMode | None:
    transform, method = options.transform, options.method
    if transform == "half_pixel_symmetric":
        transform = "half_pixel"  # They are the same for exact scales.
    factors = [stretch.scale.number or math.nan for stretch in changed]
    only_grows = all(factor >= 1 for factor in factors)
    if transform == "pytorch_half_pixel" and (
        only_grows or all((s.output.number or 0) > 1 for s in changed)
    ):
        transform = "half_pixel"
    if options.antialias and not only_grows:
        return None
    if method == ResizeMethod.NEAREST:
        repeats = transform == "half_pixel" and options.rounding.startswith("round")
        repeats = repeats and all(factor % 1 == 0 for factor in factors)
        floors = (transform, options.rounding) == ("asymmetric", "floor")
        return CoordinateTransformMode.ASYMMETRIC if repeats or floors else None
    if method == ResizeMethod.CUBIC and (options.excludes_outside or transform == "half_pixel"):
        return None  # The primitive clamps positions at 0, which only a linear filter cannot tell.
    return CoordinateTransformMode.__members__.get(transform.upper())


def _positions(options: _Options, stretch: _Stretch) -> Tensor:
    """Where each element of the output lies in the input."""
    index = _real(arange(0, stretch.output))
    length, output, scale = _real(stretch.length), _real(stretch.output), stretch.scale
    if options.transform == "asymmetric":
        return index / scale
    if options.transform in ("align_corners", "tf_crop_and_resize"):
        return index * (length - 1) / maximum(output - 1, 1)
    if options.transform == "tf_half_pixel_for_nn":
        return (index + 0.5) / scale
    centred = (index + 0.5) / scale - 0.5
    if options.transform == "pytorch_half_pixel":
        return centred * _real(output > 1)
    if options.transform == "half_pixel_symmetric":
        return centred + (length - output / scale) * 0.5
    return centred


def _cropped(
    options: _Options, x: Tensor, axis: int, stretch: _Stretch, region: tuple[Tensor, Tensor]
) -> Tensor:
    (start, end), last = region, _real(stretch.length) - 1
    spread = _positions(options, stretch) * (end - start) + start * last
    positions = where(stretch.output.equals(1), (start + end) * last * 0.5, spread)
    outside = along((positions < 0) | (positions > last), axis, x.rank)
    return where(outside, options.outside, _sampled(options, x, axis, stretch, positions))


def _sampled(
    options: _Options, x: Tensor, axis: int, stretch: _Stretch, positions: Tensor
) -> Tensor:
    last = stretch.length - 1
    if options.method == ResizeMethod.NEAREST:
        shift = {"round_prefer_floor": -0.5, "round_prefer_ceil": 0.5}.get(options.rounding, 0)
        rounds_up = options.rounding in ("ceil", "round_prefer_floor")
        nearest = (positions + shift).apply(Ceil() if rounds_up else Floor())
        if options.rounding == "up_if_shrinking":
            nearest = where(stretch.scale < 1, positions.apply(Ceil()), nearest)
        return gather(x, clip(nearest.cast(dtypes.INT32), 0, last), axis)
    is_cubic = options.method == ResizeMethod.CUBIC
    narrowing = minimum(stretch.scale, 1) if options.antialias else x.like(1)
    reach = ((2 if is_cubic else 1) / narrowing).apply(Ceil()).cast(dtypes.INT32)
    taps = unsqueeze(floor(positions).cast(dtypes.INT32), [1]) + arange(1 - reach, reach + 1)
    distance = abs(_real(taps) - unsqueeze(positions, [1])) * narrowing
    weights = cubic_weights(distance, options.cubic) if is_cubic else maximum(1 - distance, 0)
    inside = clip(taps, 0, last)
    if options.excludes_outside:
        weights = weights * _real(inside.equals(taps))
    if options.excludes_outside or options.antialias:
        weights = weights / total(weights, [1], keep=True)
    return total(gather(x, inside, axis) * along(weights, axis, x.rank + 1), [axis + 1])


def cubic_weights(distance: Tensor, a: float) -> Tensor:
    """Keys' cubic convolution kernel."""
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * a
    return where(distance >= 2, 0, where(distance <= 1, near, far))
