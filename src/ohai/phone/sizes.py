"""How a runtime loses track of sizes and buffers, whatever the operator."""

from __future__ import annotations

from ohai.graph import Graph, dtypes
from ohai.ops.arithmetic import DivFusion
from ohai.ops.control import PartialFusion
from ohai.ops.generation import Shape
from ohai.ops.reshaping import Reshaping
from ohai.ops.selection import Where
from ohai.phone import timing, views
from ohai.phone.findings import REFUSED, WARNING, WRONG, Fault, Faults
from ohai.phone.registry import Site, Subject
from ohai.phone.releases import WHEEL, Release, before
from ohai.support.text import quoted


def whole_model(subject: Subject) -> Faults:
    if any(0 in given.shape for given in subject.survey.input_types):
        yield Fault(
            WARNING if subject.has_guessed_sizes else REFUSED,
            "this build takes no empty input",
            WHEEL,
        )
    for value in subject.model.outputs:
        result = subject.survey.operand(value)
        is_empty = result is not None and 0 in result.shape and not subject.has_guessed_sizes
        if is_empty or value in subject.possibly_empty:
            message = f"this build crashes if output {quoted(value.name)} is empty"
            yield Fault(REFUSED if is_empty else WARNING, message, WHEEL)
    if _returns_empty_from_a_branch(subject.model):
        yield Fault(REFUSED, "this build crashes on the empty output that a branch gives", WHEEL)


def _returns_empty_from_a_branch(model: Graph) -> bool:
    """A caller's arguments are followed into the subgraphs that come after it."""
    empty = {v for part in model.subgraphs for v in part.values() if v.type and 0 in v.type.shape}
    for node in (node for part in model.subgraphs for node in part.nodes):
        if isinstance(node.op, PartialFusion) and 0 < node.op.sub_graph_index <= len(
            model.subgraphs
        ):
            pairs = zip(
                node.inputs, model.subgraphs[node.op.sub_graph_index - 1].inputs, strict=False
            )
            empty.update(parameter for argument, parameter in pairs if argument in empty)
        elif isinstance(node.op, Reshaping) and not empty.isdisjoint(node.inputs[:1]):
            empty.update(node.outputs)
    return any(not empty.isdisjoint(part.outputs) for part in model.subgraphs)


def faults(site: Site) -> Faults:
    for rule in _empty_constant, _stale_shapes, _borrowed_input, _folded_sizes:
        yield from rule(site)


def _empty_constant(site: Site) -> Faults:
    if any(value.data is not None and not value.data.size for value in site.node.inputs):
        yield Fault(REFUSED, "it hangs, waiting for the data of an empty constant")


def _stale_shapes(site: Site) -> Faults:
    """A node works out its shapes again if an input's has changed, and its first result's not yet.

    Only a reader clears that mark on a result.
    """
    subject, node = site.subject, site.node
    marks_change = isinstance(node.op, Where) and not subject.has_branches
    if timing.selects(node) and not marks_change and _is_computed_on(site):
        yield Fault(WRONG, "until a resize, later nodes keep the count that its first run gave")
    if not subject.data_dependent.isdisjoint(timing.size_inputs(node)):
        yield Fault(WARNING, "until a resize it keeps its first shape, though the data decides it")
    unread = timing.unread_results(site.graph, node)
    may_resize = site.is_late or (subject.is_resized and subject.wheel_timing.late)
    if not (unread and may_resize) or subject.has_branches:
        return
    if unread[0] is node.outputs[0]:
        message = "as nothing reads its first result, it keeps its first shape after a resize"
        yield Fault(WRONG if subject.is_resized else WARNING, message, before(Release.V2_7))
    else:
        yield Fault(WARNING, "a result that nothing reads overruns its buffer if a resize grows it")


def _is_computed_on(site: Site) -> bool:
    readers = (user for result in site.node.outputs for user in site.graph.users(result))
    return any(not isinstance(reader.op, PartialFusion | Shape) for reader in readers)


def _borrowed_input(site: Site) -> Faults:
    if site.subject.is_resized and views.outlives_input(site.subject.model, site.node):
        message = "after a resize it overruns the last input's buffer, if the application lent it"
        yield Fault(WARNING, message, WHEEL)


def _folded_sizes(site: Site) -> Faults:
    if site.subject.wheel_timing.folded.isdisjoint(site.node.outputs):
        return
    if isinstance(site.op, Shape) and site.dtype() == dtypes.BOOL:
        yield Fault(REFUSED, "it crashes on bools whose shape is known at the build", WHEEL)
    elif timing.breaks_when_folded(site.graph, site.node, len(site.result_shape or ())):
        message = "it is folded into a sum of sizes, which can be no matrix and no output"
        yield Fault(WRONG, message, WHEEL)
    elif isinstance(site.op, DivFusion):
        message = "it is folded into a sum of sizes, which is rounded only at its end"
        yield Fault(WARNING, message, WHEEL, was_run=False)
