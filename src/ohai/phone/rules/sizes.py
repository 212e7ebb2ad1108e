"""Rules for how a runtime keeps track of sizes: empty tensors, resizes and sums of sizes."""

from __future__ import annotations

from ohai.graph import Operator
from ohai.ops.arithmetic import DivFusion
from ohai.ops.expanding import TileFusion
from ohai.ops.generation import OneHot
from ohai.ops.indexing import GatherNd
from ohai.ops.reduction import ReduceFusion
from ohai.ops.slicing import ReverseV2
from ohai.phone import timing, views
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, rule
from ohai.phone.releases import WHEEL, Release, before


@rule(Operator)
def empty_constant(site: Site) -> Faults:
    if any(value.data is not None and not value.data.size for value in site.node.inputs):
        yield Fault(REFUSED, "it hangs, waiting for the data of an empty constant")


@rule(GatherNd, OneHot, ReduceFusion, ReverseV2, TileFusion)
def empty_input(site: Site) -> Faults:
    position = int(isinstance(site.op, GatherNd))
    is_skipped = isinstance(site.op, ReduceFusion) and 0 in (site.result_shape or ())
    if 0 in (site.shape(position) or ()) and not is_skipped:
        yield Fault(REFUSED, "it takes no empty input")
    elif not site.subject.possibly_empty.isdisjoint(site.node.inputs[position : position + 1]):
        if not isinstance(site.op, ReduceFusion) or 0 in (site.numbers(1) or [0]):
            yield Fault(WARNING, "it fails when nothing is selected, and its input is empty")


@rule(Operator)
def stale_shapes(site: Site) -> Faults:
    """A node works out its shapes again if an input's has changed, and its first result's not yet.

    Only a reader clears that mark on a result.
    """
    subject, node = site.subject, site.node
    if subject.has_branches:
        return
    if not subject.data_dependent.isdisjoint(timing.size_inputs(node)):
        yield Fault(WARNING, "until a resize it keeps its first shape, though the data decides it")
    if site.is_late and timing.has_unread_first_result(site.graph, node):
        message = "as nothing reads its first result, it keeps its first shape after a resize"
        yield Fault(WRONG if subject.is_resized else WARNING, message, before(Release.V2_7))


@rule(Operator)
def borrowed_input(site: Site) -> Faults:
    if site.subject.is_resized and views.outlives_input(site.subject.model, site.node):
        message = "after a resize it overruns the last input's buffer, if the application lent it"
        yield Fault(WARNING, message, WHEEL)


@rule(Operator)
def folded_sizes(site: Site) -> Faults:
    """The node that a sum of sizes is folded into gives a number or a vector, term by term."""
    if site.subject.wheel_timing.folded.isdisjoint(site.node.outputs):
        return
    if len(site.result_shape or ()) > 1:
        yield Fault(WRONG, "it is folded with the sizes that it reads, and loses its axes", WHEEL)
    elif isinstance(site.op, DivFusion):
        yield Fault(WARNING, "it is folded with the sizes that it reads, and rounds late", WHEEL)
