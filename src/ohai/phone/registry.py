"""What a rule is given, what it answers, and the table of rules by operator."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, NamedTuple

from ohai.graph import Array, DType, Node, Shape
from ohai.graph.rules import Rules
from ohai.shapes.survey import Survey


class Severity(str, Enum):
    # The build or the run fails.
    REFUSED = "refused"
    # It runs, and gives other values than ohai does.
    WRONG = "wrong"
    # It depends on the release, the build, the processor or the data.
    WARNING = "warning"


REFUSED, WRONG, WARNING = Severity

Fault = tuple[Severity, str]
Faults = Iterator[Fault]


class Finding(NamedTuple):
    node: str
    operator: str
    severity: Severity
    message: str


class Site:
    """A node and what is known of its inputs. An input that is absent or unknown gives None."""

    def __init__(self, node: Node, survey: Survey) -> None:
        self.node = node
        self.survey = survey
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


RULES: Rules[Callable[[Site], Faults]] = Rules()
rule = RULES.register


def name_of(choice: int) -> str:
    """An enumeration's member, or the number that a file holds in place of one."""
    return str(getattr(choice, "name", choice))
