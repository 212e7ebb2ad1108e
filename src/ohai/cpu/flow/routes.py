"""Chooses the graph to run: one in which the branches that these inputs take are inlined."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ohai.cpu.kernels import InstructionSet
from ohai.cpu.program import Program
from ohai.errors import Error
from ohai.graph import Array, Graph, Node, Operand, TensorType, Value
from ohai.ops.control import Switch
from ohai.passes.flattening import flatten
from ohai.shapes.answers import Answers
from ohai.shapes.arithmetic import has_values
from ohai.shapes.inference import Types
from ohai.shapes.sources import inputs_behind

# Each has a graph and templates of its own. Any further one runs with its branches as calls.
_MOST_ROUTES = 16


class Route(NamedTuple):
    """More of `graph` would be inlined if the values of the `awaited` inputs were known."""

    graph: Graph
    choices: tuple[int, ...]
    awaited: Sequence[Value]


class Router:
    """For one of a program's graphs."""

    def __init__(self, program: Program, index: int, isa: InstructionSet) -> None:
        self._program, self._index, self._isa = program, index, isa
        self._source = program.normalized(index)
        self._routes = Answers(functools.partial(_route, self._source, program.graph))
        self._taken: set[tuple[int, ...]] = set()

    def route(self, types: Sequence[TensorType | None], read: Mapping[Value, Array]) -> Route:
        """With the graph fused. `read` has the values of some small inputs."""
        if not self._isa.is_native:
            return Route(self._program.plain(self._index)[0], (), ())
        route = Route(self._source, (), ())
        if self._program.graph.subgraphs:
            pairs = zip(self._source.inputs, types, strict=True)
            route, _ = self._routes.get({value: given for value, given in pairs if given}, read)
            if route.choices not in self._taken and len(self._taken) >= _MOST_ROUTES:
                route = Route(self._source, (-1,), ())
            self._taken.add(route.choices)
        fused = self._program.fused((self._index, route.choices), route.graph, types)
        return Route(fused, route.choices, route.awaited)


def _route(source: Graph, main: Graph, inputs: Mapping[Value, Operand]) -> Route:
    graph, chooser = Graph(source.inputs, source.outputs, source.nodes), _Chooser(inputs)
    flatten(graph, main, chooser.choose)
    return Route(graph, tuple(chooser.choices), chooser.awaited)


class _Chooser:
    """Infers only what a condition depends on, so that nothing else narrows the guards."""

    def __init__(self, inputs: Mapping[Value, Operand]) -> None:
        self.choices: list[int] = []
        self.awaited: Sequence[Value] = ()
        self._inputs, self._known = inputs, Types(inputs)

    def choose(self, graph: Graph, switch: Node) -> int | None:
        condition, *closures = switch.inputs
        operand = self._infer(graph, condition)
        is_switch = isinstance(switch.op, Switch)
        if operand is None or operand.dtype.kind not in ("biuf" if is_switch else "iu"):
            return None
        if not has_values(operand):
            self.awaited = inputs_behind(condition, self._inputs, self._known, graph.producer)
            return None
        if operand.size != 1 or (is_switch and len(closures) != 2):
            return None
        (number,) = operand.numbers()
        index = int(not number) if is_switch else int(number)
        if not -len(closures) <= index < len(closures):
            return None
        self.choices.append(index % len(closures))
        return 1 + self.choices[-1]

    def _infer(self, graph: Graph, value: Value) -> Operand | None:
        for node in graph.ancestors([value]):
            if node.outputs[0] not in self._known:
                with contextlib.suppress(Error):  # A run will report it.
                    self._known.add(node)
        return self._known.operand(value)
