"""What a rule is given, and the table of rules by operator."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from ohai.graph import Array, DType, Graph, Node, Shape
from ohai.graph.inputs import Shapes
from ohai.graph.rules import Rules
from ohai.phone import facts, timing
from ohai.phone.findings import REFUSED, WARNING, Faults, Severity
from ohai.phone.labels import Labels
from ohai.shapes.survey import Survey


class Subject:
    """A model at some sizes, and how a phone comes to know its shapes."""

    def __init__(self, model: Graph, shapes: Shapes | None) -> None:
        self.model = model
        self.survey = Survey(model, shapes)
        self.timing = timing.Timing(model)
        self.wheel_timing = timing.Timing(model, folds_sizes=True)
        self.has_branches = timing.has_branches(model)
        self.data_dependent = timing.data_dependent(model)
        self.decoded_weights = facts.decoded_weights(model)
        self.possibly_empty = timing.possibly_empty(model)
        declared = [value.type.shape for value in model.inputs if value.type]
        # Whether it runs at other sizes than it is built for.
        self.is_resized = declared != [given.shape for given in self.survey.input_types]

        open_inputs = {v.name for v in model.inputs if v in self.timing.late}
        self.has_guessed_sizes = not open_inputs.issubset(shapes or ())

    @cached_property
    def built(self) -> Survey:
        return Survey(self.model) if self.is_resized else self.survey

    def sites(self) -> Iterator[Site]:
        for graph in (self.model, *self.model.subgraphs):
            labels = Labels(graph, self.wheel_timing.late, is_entry=graph is self.model)
            for node in graph.nodes:
                labels.follow(node)
                yield Site(node, graph, self, labels)


class Site:
    """A node and what is known of its inputs. An input that is absent or unknown gives None."""

    def __init__(self, node: Node, graph: Graph, subject: Subject, labels: Labels) -> None:
        self.node = node
        self.graph = graph
        self.subject = subject
        self.labels = labels
        self.survey = subject.survey
        self.op: Any = node.op
        self.count = len(node.inputs)

    def shape(self, position: int = 0) -> Shape | None:
        found = self.survey.type_of(self.node.inputs[position]) if position < self.count else None
        return found.shape if found and found.is_known else None

    def rank(self, position: int = 0) -> int | None:
        found = self.survey.type_of(self.node.inputs[position]) if position < self.count else None
        return found.rank if found else None

    def dtype(self, position: int = 0) -> DType | None:
        if position >= self.count:
            return None
        value = self.node.inputs[position]
        found = self.survey.operand(value) or value.type
        return found.dtype if found else None

    def values(self, position: int) -> Array | None:
        found = self.survey.operand(self.node.inputs[position]) if position < self.count else None
        return found.data if found else None

    def numbers(self, position: int) -> list[Any]:
        """The values of a parameter, flattened; none if only a run can tell."""
        values = self.values(position)
        return [] if values is None else list(values.ravel().tolist())

    @property
    def is_integer(self) -> bool:
        dtype = self.dtype()
        return dtype is not None and dtype.kind in "iu" and not self.node.inputs[0].quantization

    @property
    def result_shape(self) -> Shape | None:
        return self._result_in(self.survey)

    @property
    def is_late(self) -> bool:
        """Whether 2.0.0 builds it without knowing its shapes."""
        return not self.subject.wheel_timing.late.isdisjoint(self.node.outputs)

    @property
    def refusal(self) -> Severity:
        """For a failure at some sizes: only a warning if these were made up."""
        return WARNING if self.is_late and self.subject.has_guessed_sizes else REFUSED

    @property
    def built_shape(self) -> Shape | None:
        """That of its result as the model is built, which a resize may have changed since."""
        return None if self.is_late else self._result_in(self.subject.built)

    def _result_in(self, survey: Survey) -> Shape | None:
        found = survey.type_of(self.node.outputs[0]) if self.node.outputs else None
        return found.shape if found and found.is_known else None


RULES: Rules[Callable[[Site], Faults]] = Rules()
rule = RULES.register


def name_of(choice: int) -> str:
    """An enumeration's member, or the number that a file holds in place of one."""
    return str(getattr(choice, "name", choice))
