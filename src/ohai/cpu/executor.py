"""One instance of a program: its plans, working memory and threads."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ohai.cpu.buffers import check_buffers, deliver, usable_outputs
from ohai.cpu.calls import run_calls
from ohai.cpu.kernels import chosen_instruction_set
from ohai.cpu.machine import Machine, NativeCall
from ohai.cpu.plan import Plan
from ohai.cpu.program import Program
from ohai.cpu.stages import Resources, Stages
from ohai.cpu.watching import Observer, Watch
from ohai.cpu.workspace import Workspace, size_for
from ohai.errors import Error, InputError, ModelError
from ohai.graph import Array, Graph, Node, TensorType
from ohai.passes.inference import infer_types
from ohai.passes.outputs import output_types


class Executor:
    """One thread at a time may use it."""

    def __init__(self, program: Program, threads: int = 1, cpus: Sequence[int] = ()) -> None:
        self._program = program
        machine = Machine(chosen_instruction_set(), threads, cpus)
        self._resources = Resources(machine, program.weights, Workspace())
        self._stages: dict[tuple[Graph, bool], Stages] = {}
        self._types: Sequence[TensorType] = ()
        self._main: Stages | None = None
        self._plan: Plan | None = None  # The first plan of `_main`, and often its only one.
        self._is_whole = False

    def prepare(self, types: Sequence[TensorType]) -> list[TensorType]:
        """Plan for these input types and give the outputs'. A failure changes nothing."""
        self._program.require_supported()
        main, plan, is_whole = None, None, False
        if all(given.is_known for given in types):
            main, plan = self.plan(types)
            is_whole = main.schedule.is_whole(0, plan.end, plan.inputs)
        results = (
            plan.output_types if plan and is_whole else output_types(self._program.graph, types)
        )
        if plan:
            self._resources.store.fill(self._resources.machine)
            self._resources.workspace.fit(plan.memory_bytes)
        self._types, self._main, self._plan, self._is_whole = types, main, plan, is_whole
        return results

    def plan(self, types: Sequence[TensorType]) -> tuple[Stages, Plan]:
        """The main graph's stages and first plan for these types. It allocates nothing large."""
        try:
            return self._first_plan(self._graph_for(0, types), types)
        except Error:
            # The file's own nodes give the better message. If they take these shapes, then one of
            # the rewrites counted on a rank that has changed.
            infer_types(self._program.graph, types)
            return self._first_plan(self._program.plain(0)[0], types)

    @property
    def native_call(self) -> NativeCall | None:
        if self._plan is None or not self._is_whole:
            return None
        return self._plan.native_call(self._resources.workspace.at_least(self._plan.memory_bytes))

    @property
    def python_nodes(self) -> list[Node]:
        """The nodes of the current plan that no kernel takes, and the one that ends it early."""
        if self._main is None or self._plan is None:
            return []
        return [*self._plan.python_nodes, *self._main.schedule.nodes[self._plan.end :][:1]]

    @property
    def workspace_size(self) -> int:
        return size_for(self._plan.memory_bytes) if self._plan else 0

    def set_workspace(self, memory: Array | None) -> None:
        """Raises InputError, naming both sizes, if `memory` is too small."""
        if memory is None:
            self._resources.workspace.take_back()
        else:
            self._resources.workspace.lend(memory, self._plan.memory_bytes if self._plan else 0)

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
    ) -> list[Array]:
        graph, plan = self._program.graph, self._plan
        if plan is None:
            raise InputError("the inputs' shapes are not known yet; resize the model first")
        inputs = check_buffers(graph.inputs, self._types, inputs)
        if observer is not None or not self._is_whole:
            results = run_calls(functools.partial(self._look_up, observer), inputs)
            return deliver(graph.outputs, results, outputs, copy=True)
        results = usable_outputs(plan.output_types, inputs, outputs)
        plan.run(self._resources.workspace.at_least(plan.memory_bytes), inputs + results)
        return results if outputs is None else deliver(graph.outputs, results, outputs, copy=False)

    def _first_plan(self, graph: Graph, types: Sequence[TensorType]) -> tuple[Stages, Plan]:
        stages = self._stages_of(graph, False)
        return stages, stages.plan(0, dict(zip(graph.inputs, types, strict=True)))

    def _graph_for(self, index: int, types: Sequence[TensorType | None]) -> Graph:
        if self._resources.machine.target.isa.is_native:
            return self._program.fused(index, types)
        return self._program.plain(index)[0]

    def _stages_of(self, graph: Graph, node_by_node: bool) -> Stages:
        if (graph, node_by_node) not in self._stages:
            self._stages[graph, node_by_node] = Stages(graph, self._resources, node_by_node)
        return self._stages[graph, node_by_node]

    def _look_up(
        self, observer: Observer | None, index: int, types: Sequence[TensorType | None]
    ) -> tuple[Stages, Watch | None]:
        wanted = len(self._program.normalized(index).inputs)
        if wanted != len(types):
            raise ModelError(f"subgraph {index} takes {wanted} inputs, and was given {len(types)}")
        if observer is not None:
            graph, reports = self._program.plain(index)
            return self._stages_of(graph, True), Watch(reports, observer)
        if index == 0 and self._main is not None:
            return self._main, None
        return self._stages_of(self._graph_for(index, types), False), None
