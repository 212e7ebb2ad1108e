"""Control flow: closures of subgraphs, the choice between them, and calls."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np

from ohai.errors import RunError
from ohai.graph import Graph, NeedsData, Operand, Operator, TensorType
from ohai.ops.registry import operator


class Closure:
    """A subgraph with its inputs bound. It refers to `arguments` and does not copy them."""

    __slots__ = ("arguments", "index")

    def __init__(self, index: int, arguments: Iterable[Any]) -> None:
        self.index = index
        self.arguments = tuple(arguments)

    def __repr__(self) -> str:
        return f"a closure of subgraph {self.index}"


def describe(value: object) -> str:
    """A tensor, tensor list or closure, as it appears in a message."""
    return repr(TensorType(value.dtype, value.shape) if isinstance(value, np.ndarray) else value)


def one_value(value: object, kinds: str, role: str) -> Any:
    """The only element of a tensor whose numpy kind is one of `kinds`."""
    if not isinstance(value, np.ndarray) or value.size != 1 or value.dtype.kind not in kinds:
        wanted = "number" if "f" in kinds else "integer"
        raise RunError(f"{role} must be one {wanted}, not {describe(value)}")
    return value.item()


class ControlOperator(Operator):
    """It takes or gives closures or tensor lists, so only a run can tell its results' types."""

    kinds: ClassVar[str] = ""


@operator
class PartialFusion(ControlOperator):
    sub_graph_index: int = 0

    def infer(self, *arguments: Operand) -> TensorType:
        raise NeedsData

    def reference(self, *arguments: Any) -> Closure:
        return Closure(self.sub_graph_index, arguments)


@operator
class Call(ControlOperator):
    """Runs a closure. That takes an executor, so there is no reference."""

    pure: ClassVar[bool] = False
    always_runs: ClassVar[bool] = True

    is_tail_call: bool = True

    def infer(self, closure: Operand) -> TensorType:
        raise NeedsData


@operator
class Switch(ControlOperator):
    def infer(self, condition: Operand, if_true: Operand, if_false: Operand) -> TensorType:
        raise NeedsData

    def reference(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        return if_true if one_value(condition, "biuf", "the condition") else if_false


@operator
class SwitchLayer(ControlOperator):
    def infer(self, index: Operand, first: Operand, *others: Operand) -> TensorType:
        raise NeedsData

    def reference(self, index: Any, *branches: Any) -> Any:
        position = one_value(index, "iu", "the index")
        if not -len(branches) <= position < len(branches):
            raise RunError(f"index {position} is outside the {len(branches)} branches")
        return branches[position]


class Repeat(Operator):
    """Not in the schema: a loop, which files spell with calls. It takes an executor to run.

    The inputs are (count, go, *states, *others). While `go` holds, and at most `count` times,
    `body` takes (*states, *others) to (go, *states, *items). The outputs are the last states, and
    each of the items stacked over the passes.
    """

    kinds: ClassVar[str] = ""
    pure: ClassVar[bool] = False

    body: Graph
    states: int
    no_items: tuple[TensorType, ...]  # The stacks, if there is no pass to tell their types.

    def infer(self, count: Operand, go: Operand, *arguments: Operand) -> TensorType:
        raise NeedsData
