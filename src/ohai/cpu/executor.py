"""One instance of a program: its plans, working memory and threads."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ohai.cpu.flow.callees import Callees
from ohai.cpu.flow.calls import run_calls
from ohai.cpu.interface import Executor
from ohai.cpu.kernels import chosen_instruction_set
from ohai.cpu.machine import Machine, NativeCall
from ohai.cpu.memory.blocks import size_for
from ohai.cpu.memory.caller_arrays import check_buffers, deliver, usable_outputs
from ohai.cpu.memory.footprint import Memory
from ohai.cpu.memory.workspace import Workspace
from ohai.cpu.planning.plan import Plan
from ohai.cpu.planning.stages import Resources, Stages
from ohai.cpu.program import Program
from ohai.cpu.watching import Observer
from ohai.errors import Error, InputError
from ohai.graph import Array, Node, TensorType, Value
from ohai.ops.control import ControlOperator
from ohai.passes.optimize import RankChanged
from ohai.shapes.inference import infer_types
from ohai.shapes.outputs import OutputTypes
from ohai.support import log
from ohai.support.recent import Recent

_VALUES_KEPT = 8


class _Start(NamedTuple):
    """How a run begins: `plan` is the first of `main`, and often its only one."""

    main: Stages
    plan: Plan
    is_whole: bool
    awaited: Sequence[Value]  # The inputs whose values would decide a branch.


class _Prepared(NamedTuple):
    """All that one set of input types decides. There is no start while a dimension is unknown."""

    types: Sequence[TensorType]
    results: Sequence[TensorType]
    start: _Start | None
    by_values: Recent[_Start]  # For the values that the awaited inputs have lately had.

    @property
    def latest_start(self) -> _Start | None:
        return next(iter(self.by_values), self.start)

    @property
    def memory_bytes(self) -> int:
        starts = (self.start, *self.by_values)
        return max((start.plan.memory_bytes for start in starts if start), default=0)


class CpuExecutor(Executor):
    def __init__(
        self, program: Program, threads: int = 1, cpus: Sequence[int] = (), fp16: bool = False
    ) -> None:
        self._program = program
        machine = Machine(chosen_instruction_set(), threads, cpus, fp16)
        self._resources = Resources(machine, program.weights, Workspace())
        self._callees = Callees(program, self._resources)
        self._output_types = OutputTypes(program.graph)
        self._current = _Prepared((), (), None, Recent(0))
        self._pinned: dict[tuple[TensorType, ...], _Prepared] = {}
        self._watched: _Prepared | None = None

    def prepare(self, types: Sequence[TensorType]) -> Sequence[TensorType]:
        prepared = (self._pinned and self._pinned.get(tuple(types))) or self._prepared(types)
        if prepared.start:
            self._resources.store.fill(self._resources.machine)
            self._resources.workspace.fit(self._memory_for(prepared))
        self._current = prepared
        return prepared.results

    def keep_plan(self) -> None:
        self._pinned[tuple(self._current.types)] = self._current

    def needs(self, types: Sequence[TensorType]) -> Memory:
        """What `memory` would be after `prepare`. It allocates nothing large."""
        prepared = self._prepared(types)
        if start := prepared.start:
            for node in start.main.schedule.nodes[start.plan.end :][:1]:
                log.warning(f"the sizes leave out what the data decides, from {node} on")
        return self.memory._replace(workspace=size_for(prepared.memory_bytes))

    def reserve_weights(self, types: Sequence[TensorType]) -> None:
        """As `prepare` would, but without packing them."""
        self._start(types, {})

    @property
    def native_call(self) -> NativeCall | None:
        start = self._current.start
        if start is None or not start.is_whole:
            return None
        return start.plan.native_call(self._resources.workspace.at_least(start.plan.memory_bytes))

    @property
    def plan(self) -> Plan | None:
        """The first of a run at the current shapes."""
        start = self._current.latest_start
        return start.plan if start else None

    @property
    def python_nodes(self) -> list[Node]:
        """The nodes of that plan that no kernel takes, and the one that ends it early."""
        start = self._current.latest_start
        if start is None:
            return []
        return [*start.plan.python_nodes, *start.main.schedule.nodes[start.plan.end :][:1]]

    @property
    def memory(self) -> Memory:
        _, store, workspace = self._resources
        return Memory(store.block_bytes, workspace.nbytes, self._program.constant_bytes)

    @property
    def workspace_size(self) -> int:
        return size_for(self._memory_for(self._current)) if self._current.start else 0

    def set_workspace(self, memory: Array | None) -> None:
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
        graph, start = self._program.graph, self._current.start
        if start is None:
            raise InputError("the inputs' shapes are not known yet; resize the model first")
        inputs = check_buffers(graph.inputs, self._current.types, inputs)
        if observer is not None:
            self._plan_each_node()
            results = run_calls(functools.partial(self._callees.watched, observer), inputs)
            return deliver(graph.outputs, results, outputs, copy=True)
        if start.awaited:
            start = self._start_for_values(start, inputs)
        if not start.is_whole:
            return deliver(graph.outputs, self._run_stages(start, inputs), outputs, copy=True)
        plan = start.plan
        results = usable_outputs(plan.output_types, inputs, outputs)
        plan.run(self._resources.workspace.at_least(plan.memory_bytes), inputs + results)
        return results if outputs is None else deliver(graph.outputs, results, outputs, copy=False)

    def _prepared(self, types: Sequence[TensorType]) -> _Prepared:
        self._program.require_supported()
        start = self._start(types, {}) if all(given.is_known for given in types) else None
        if start and start.is_whole:
            return _Prepared(types, start.plan.output_types, start, Recent(_VALUES_KEPT))
        return _Prepared(types, self._output_types.deferred(types), start, Recent(_VALUES_KEPT))

    def _start(self, types: Sequence[TensorType], read: Mapping[Value, Array]) -> _Start:
        inputs = dict(zip(self._program.graph.inputs, types, strict=True))
        try:
            main, awaited = self._callees.routed(0, types, read)
            plan = main.plan(0, inputs)
        except RankChanged:
            main, awaited = self._callees.plain(0, types).stages, ()
            plan = main.plan(0, inputs)
        except Error:
            infer_types(self._program.graph, types)  # The file's own nodes give the better message.
            raise
        return _Start(main, plan, main.schedule.is_whole(0, plan.end, plan.inputs), awaited)

    def _start_for_values(self, start: _Start, inputs: Sequence[Array]) -> _Start:
        """A branch that one input decides may hold another, on a further input."""
        arrays = dict(zip(self._program.graph.inputs, inputs, strict=True))
        known, read = self._current.by_values, dict[Value, Array]()
        while not read.keys() >= set(start.awaited):
            read |= {value: arrays[value] for value in start.awaited}
            key = tuple(array.tobytes() for array in read.values())
            if (further := known.get(key)) is None:
                further = self._start(self._current.types, read)
                self._resources.store.fill(self._resources.machine)
                known.put(key, further)
            start = further
        return start

    def _run_stages(self, start: _Start, inputs: Sequence[Array]) -> list[Array]:
        try:
            return run_calls(functools.partial(self._callees.fused, start.main), inputs)
        except RankChanged:  # Nothing has been written yet: variables are written last.
            return run_calls(self._callees.plain, inputs)

    def _memory_for(self, prepared: _Prepared) -> int:
        return max(each.memory_bytes for each in (prepared, *self._pinned.values()))

    def _plan_each_node(self) -> None:
        """Ahead of a watched run, so that planning and packing count towards no node's time."""
        if self._watched is self._current:
            return
        self._watched = self._current
        graph = self._program.plain(0)[0]
        stages = self._callees.stages_of(graph, node_by_node=True)
        with contextlib.suppress(Error):  # The run reports it, from the node that is at fault.
            known = infer_types(graph, self._current.types)
            for position, node in enumerate(stages.schedule.nodes):
                is_known = all(value in known for value in node.inputs)
                if is_known and not isinstance(node.op, ControlOperator):
                    computed = [(v, known[v]) for v in node.inputs if v.data is None]
                    stages.plan(position, {v: TensorType(x.dtype, x.shape) for v, x in computed})
        self._resources.store.fill(self._resources.machine)
