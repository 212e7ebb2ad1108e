"""Rules for how a runtime keeps track of sizes: empty tensors, resizes and sums of sizes."""

from __future__ import annotations

from ohai.graph import Operator
from ohai.ops.arithmetic import DivFusion
from ohai.ops.control import PartialFusion
from ohai.ops.expanding import TileFusion
from ohai.ops.generation import OneHot
from ohai.ops.indexing import GatherNd
from ohai.ops.reduction import ReduceFusion
from ohai.ops.selection import Where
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
    is_selected = not site.subject.possibly_empty.isdisjoint(site.node.inputs[position:][:1])
    if is_selected and (not isinstance(site.op, ReduceFusion) or 0 in (site.numbers(1) or [0])):
        yield Fault(WARNING, "it fails when nothing is selected, and its input is empty")


@rule(Operator)
def stale_shapes(site: Site) -> Faults:
    """A node works out its shapes again if an input's has changed, and its first result's not yet.

    Only a reader clears that mark on a result.
    """
    subject, node = site.subject, site.node
    marks_change = isinstance(node.op, Where) and not subject.has_branches
    if timing.selects(node) and not marks_change and _is_computed_on(site):
        yield Fault(WRONG, "until a resize, later nodes keep the count that its first run gave")
    if not subject.data_dependent.isdisjoint(timing.size_inputs(node)):
        yield Fault(WARNING, "until a resize it keeps its first shape, though the data decides it")
    if (
        site.is_late
        and not subject.has_branches
        and timing.has_unread_first_result(site.graph, node)
    ):
        message = "as nothing reads its first result, it keeps its first shape after a resize"
        yield Fault(WRONG if subject.is_resized else WARNING, message, before(Release.V2_7))


def _is_computed_on(site: Site) -> bool:
    readers = (user for result in site.node.outputs for user in site.graph.users(result))
    return any(not isinstance(reader.op, PartialFusion) for reader in readers)


@rule(Operator)
def borrowed_input(site: Site) -> Faults:
    if site.subject.is_resized and views.outlives_input(site.subject.model, site.node):
        message = "after a resize it overruns the last input's buffer, if the application lent it"
        yield Fault(WARNING, message, WHEEL)


@rule(Operator)
def folded_sizes(site: Site) -> Faults:
    is_folded = not site.subject.wheel_timing.folded.isdisjoint(site.node.outputs)
    if is_folded and timing.is_misfolded(site.node):
        severity = WARNING if isinstance(site.op, DivFusion) else WRONG
        message = "it is folded into one sum of sizes, which is flat and rounds only at its end"
        yield Fault(severity, message, WHEEL)
