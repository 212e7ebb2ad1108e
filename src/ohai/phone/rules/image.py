"""Rules for resampling."""

from __future__ import annotations

from ohai.ops.attributes import CoordinateTransformMode, NearestMode, ResizeMethod
from ohai.ops.image import CropAndResize, Resize
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, name_of, rule
from ohai.support.text import dims


@rule(Resize)
def resize(site: Site) -> Faults:
    op = site.op
    if op.preserve_aspect_ratio:
        yield Fault(REFUSED, "preserve_aspect_ratio is not taken")
    if op.method == ResizeMethod.CUBIC and op.exclude_outside:
        yield Fault(WARNING, "exclude_outside is ignored, there and in ohai", was_run=False)
    if op.method == ResizeMethod.NEAREST and op.nearest_mode == NearestMode.CEIL:
        yield Fault(WARNING, "nearest_mode CEIL is ignored, there and in ohai", was_run=False)


@rule(Resize)
def one_aligned_pixel(site: Site) -> Faults:
    if site.op.coordinate_transform_mode != CoordinateTransformMode.ALIGN_CORNERS:
        return
    size = site.node.inputs[-1].data
    # Sizes and scales alike, for the height and width.
    plane = [] if size is None else (size.ravel()[1:3] if size.size == 4 else size.ravel()).tolist()
    if (y := site.result_shape) and 1 in y[1:3]:
        yield Fault(site.refusal, f"with aligned corners it divides by 0 for the result {dims(y)}")
    elif site.is_late and site.count > 1 and min(plane, default=0) < 2:
        yield Fault(WARNING, "with aligned corners it divides by 0 if a side of its result is 1")


@rule(Resize)
def resized_plane(site: Site) -> Faults:
    built, now = site.built_shape, site.result_shape
    if built and now and built[1:3] != now[1:3] and site.op.method != ResizeMethod.NEAREST:
        advice = "convert with -1 for the height and width"
        yield Fault(WRONG, f"it keeps the size {dims(built[1:3])} that it was built for; {advice}")


@rule(CropAndResize)
def crop_and_resize(site: Site) -> Faults:
    if site.op.method != ResizeMethod.LINEAR:
        yield Fault(WRONG, f"it is always bilinear, not {name_of(site.op.method)}")
