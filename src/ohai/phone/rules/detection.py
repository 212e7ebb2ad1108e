"""Rules for the boxes of detectors."""

from __future__ import annotations

import math

from ohai.ops.detection import NonMaxSuppression, PriorBox
from ohai.phone.registry import WARNING, Faults, Site, rule


@rule(NonMaxSuppression)
def suppression(site: Site) -> Faults:
    if math.prod((site.shape(1) or ())[:-1]) > 1:
        yield WARNING, "2.0.0 gives only the boxes of the first class of the first image"


@rule(PriorBox)
def prior_box(site: Site) -> Faults:
    if site.op.clip:
        yield WARNING, "clip is ignored, there and in ohai"
