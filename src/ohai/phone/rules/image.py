"""Rules for resampling."""

from __future__ import annotations

from ohai.ops.attributes import NearestMode, ResizeMethod
from ohai.ops.image import CropAndResize, Resize
from ohai.phone.registry import REFUSED, WARNING, WRONG, Faults, Site, name_of, rule


@rule(Resize)
def resize(site: Site) -> Faults:
    op = site.op
    if op.preserve_aspect_ratio:
        yield REFUSED, "preserve_aspect_ratio is not taken"
    if op.method == ResizeMethod.CUBIC and op.exclude_outside:
        yield WARNING, "exclude_outside is ignored, there and in ohai"
    if op.method == ResizeMethod.NEAREST and op.nearest_mode == NearestMode.CEIL:
        yield WARNING, "nearest_mode CEIL is ignored, there and in ohai"


@rule(CropAndResize)
def crop_and_resize(site: Site) -> Faults:
    if site.op.method != ResizeMethod.LINEAR:
        yield WRONG, f"it is always bilinear, not {name_of(site.op.method)}"
