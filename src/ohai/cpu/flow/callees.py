"""Finds the stages that run each of a program's graphs, in the form that a run wants it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ohai.cpu.flow.routes import Router
from ohai.cpu.planning.stages import Resources, Stages
from ohai.cpu.program import Program
from ohai.cpu.watching import Observer, Watch
from ohai.errors import ModelError
from ohai.graph import Array, Graph, TensorType, Value

# None stands for a tensor list or a closure.
Types = Sequence[TensorType | None]


class Callee(NamedTuple):
    stages: Stages
    watch: Watch | None = None


class Callees:
    """Graphs go by their index, as in a `Program`."""

    def __init__(self, program: Program, resources: Resources) -> None:
        self._program = program
        self._resources = resources
        self._routers: dict[int, Router] = {}
        self._stages: dict[tuple[Graph, bool], Stages] = {}
        self._last: dict[int, tuple[Types, Callee]] = {}

    def routed(
        self, index: int, types: Types, read: Mapping[Value, Array]
    ) -> tuple[Stages, Sequence[Value]]:
        """The quickest form, and the inputs whose values would let it be quicker still."""
        if index not in self._routers:
            self._routers[index] = Router(self._program, index, self._resources.machine.target.isa)
        graph, _, awaited = self._routers[index].route(types, read)
        return self.stages_of(graph), awaited

    def fused(self, main: Stages, index: int, types: Types) -> Callee:
        self._check_count(index, types)
        if index == 0:
            return Callee(main)
        if index not in self._last or self._last[index][0] != types:
            self._last[index] = types, Callee(self.routed(index, types, {})[0])
        return self._last[index][1]

    def plain(self, index: int, types: Types) -> Callee:
        self._check_count(index, types)
        return Callee(self.stages_of(self._program.plain(index)[0]))

    def watched(self, observer: Observer, index: int, types: Types) -> Callee:
        self._check_count(index, types)
        graph, reports = self._program.plain(index)
        return Callee(self.stages_of(graph, node_by_node=True), Watch(reports, observer))

    def stages_of(self, graph: Graph, node_by_node: bool = False) -> Stages:
        if (graph, node_by_node) not in self._stages:
            self._stages[graph, node_by_node] = Stages(graph, self._resources, node_by_node)
        return self._stages[graph, node_by_node]

    def _check_count(self, index: int, types: Types) -> None:
        wanted = len(self._program.normalized(index).inputs)
        if wanted != len(types):
            raise ModelError(f"subgraph {index} takes {wanted} inputs, and was given {len(types)}")
