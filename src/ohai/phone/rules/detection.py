"""Rules for the boxes of detectors."""

from __future__ import annotations

import math

from ohai.ops.detection import NonMaxSuppression, PriorBox
from ohai.phone.findings import WARNING, Fault, Faults
from ohai.phone.registry import Site, rule


@rule(NonMaxSuppression)
def suppression(site: Site) -> Faults:
    if math.prod((site.shape(1) or ())[:-1]) > 1:
        yield Fault(WARNING, "its limit for each class counts the boxes of all classes and images")


@rule(PriorBox)
def prior_box(site: Site) -> Faults:
    if site.op.clip:
        yield Fault(WARNING, "clip is ignored, there and in ohai", was_run=False)
