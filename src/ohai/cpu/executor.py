"""One instance of a program: its plans, working memory and threads."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence
from typing import NamedTuple

from ohai.cpu.buffers import check_buffers, deliver, usable_outputs
from ohai.cpu.calls import run_calls
from ohai.cpu.footprint import Memory
from ohai.cpu.kernels import chosen_instruction_set
from ohai.cpu.machine import Machine, NativeCall
from ohai.cpu.memory import size_for
from ohai.cpu.plan import Plan
from ohai.cpu.program import Program
from ohai.cpu.stages import Resources, Stages
from ohai.cpu.watching import Observer, Watch
from ohai.cpu.workspace import Workspace
from ohai.errors import Error, InputError, ModelError
from ohai.graph import Array, Graph, Node, TensorType
from ohai.ops.control import ControlOperator
from ohai.shapes.inference import infer_types
from ohai.shapes.outputs import output_types
from ohai.support import log


class _Prepared(NamedTuple):
    """All that one set of input types decides. There is no plan while a dimension is unknown."""

    types: Sequence[TensorType] = ()
    results: Sequence[TensorType] = ()
    main: Stages | None = None
    plan: Plan | None = None  # The first plan of `main`, and often its only one.
    is_whole: bool = False

    @property
    def memory_bytes(self) -> int:
        return self.plan.memory_bytes if self.plan else 0


class Executor:
    """One thread at a time may use it."""

    def __init__(self, program: Program, threads: int = 1, cpus: Sequence[int] = ()) -> None:
        self._program = program
        machine = Machine(chosen_instruction_set(), threads, cpus)
        self._resources = Resources(machine, program.weights, Workspace())
        self._stages: dict[tuple[Graph, bool], Stages] = {}
        self._current = _Prepared()
        self._kept: dict[tuple[TensorType, ...], _Prepared] = {}
        self._watched: _Prepared | None = None

    def prepare(self, types: Sequence[TensorType]) -> list[TensorType]:
        """Plan for these input types and give the outputs'. A failure changes nothing."""
        prepared = self._kept.get(tuple(types)) or self._prepared(types)
        if prepared.plan:
            self._resources.store.fill(self._resources.machine)
            self._resources.workspace.fit(self._memory_for(prepared))
        self._current = prepared
        return list(prepared.results)

    def keep_plan(self) -> None:
        """Never drop the current plan, nor the working memory that it needs."""
        self._kept[tuple(self._current.types)] = self._current

    def needs(self, types: Sequence[TensorType]) -> Memory:
        """What `memory` would be after `prepare`."""
        prepared = self._prepared(types)
        if prepared.main and prepared.plan:
            for node in prepared.main.schedule.nodes[prepared.plan.end :][:1]:
                log.warning(f"the sizes leave out what the data decides, from {node} on")
        return self.memory._replace(workspace=size_for(prepared.memory_bytes))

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
        plan = self._current.plan
        if plan is None or not self._current.is_whole:
            return None
        return plan.native_call(self._resources.workspace.at_least(plan.memory_bytes))

    @property
    def python_nodes(self) -> list[Node]:
        """The nodes of the current plan that no kernel takes, and the one that ends it early."""
        main, plan = self._current.main, self._current.plan
        if main is None or plan is None:
            return []
        return [*plan.python_nodes, *main.schedule.nodes[plan.end :][:1]]

    @property
    def memory(self) -> Memory:
        _, store, workspace = self._resources
        return Memory(store.block_bytes, workspace.nbytes, self._program.constant_bytes)

    @property
    def workspace_size(self) -> int:
        return size_for(self._memory_for(self._current)) if self._current.plan else 0

    def set_workspace(self, memory: Array | None) -> None:
        """Raises InputError, naming both sizes, if `memory` is too small."""
        if memory is None:
            self._resources.workspace.take_back()
        else:
            self._resources.workspace.lend(memory, self._memory_for(self._current))

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
    ) -> list[Array]:
        graph, plan = self._program.graph, self._current.plan
        if plan is None:
            raise InputError("the inputs' shapes are not known yet; resize the model first")
        inputs = check_buffers(graph.inputs, self._current.types, inputs)
        if observer is not None and self._watched is not self._current:
            self._plan_each_node()
        if observer is not None or not self._current.is_whole:
            results = run_calls(functools.partial(self._look_up, observer), inputs)
            return deliver(graph.outputs, results, outputs, copy=True)
        results = usable_outputs(plan.output_types, inputs, outputs)
        plan.run(self._resources.workspace.at_least(plan.memory_bytes), inputs + results)
        return results if outputs is None else deliver(graph.outputs, results, outputs, copy=False)

    def _prepared(self, types: Sequence[TensorType]) -> _Prepared:
        self._program.require_supported()
        if not all(given.is_known for given in types):
            return _Prepared(types, output_types(self._program.graph, types))
        main, plan = self.plan(types)
        is_whole = main.schedule.is_whole(0, plan.end, plan.inputs)
        results = plan.output_types if is_whole else output_types(self._program.graph, types)
        return _Prepared(types, results, main, plan, is_whole)

    def _memory_for(self, prepared: _Prepared) -> int:
        return max(each.memory_bytes for each in (prepared, *self._kept.values()))

    def _plan_each_node(self) -> None:
        """Ahead of a watched run, so that planning and packing count towards no node's time."""
        self._watched = self._current
        graph = self._program.plain(0)[0]
        stages = self._stages_of(graph, True)
        with contextlib.suppress(Error):  # The run reports it, from the node that is at fault.
            known = infer_types(graph, self._current.types)
            for position, node in enumerate(stages.schedule.nodes):
                is_known = all(value in known for value in node.inputs)
                if is_known and not isinstance(node.op, ControlOperator):
                    computed = [(v, known[v]) for v in node.inputs if v.data is None]
                    stages.plan(position, {v: TensorType(x.dtype, x.shape) for v, x in computed})
        self._resources.store.fill(self._resources.machine)

    def _first_plan(self, graph: Graph, types: Sequence[TensorType]) -> tuple[Stages, Plan]:
        stages = self._stages_of(graph, False)
        return stages, stages.plan(0, dict(zip(graph.inputs, types, strict=True)))

    def _graph_for(self, index: int, types: Sequence[TensorType | None]) -> Graph:
        isa = self._resources.machine.target.isa
        if isa.is_native:
            return self._program.fused(index, types, isa)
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
        if index == 0 and self._current.main is not None:
            return self._current.main, None
        return self._stages_of(self._graph_for(index, types), False), None
