"""Makes plans for a stretch of a graph, redoing only what the new shapes change."""

from __future__ import annotations

from collections.abc import Mapping

from ohai import limits
from ohai._kernels import lib
from ohai.cpu.homes import MOVES, HomeFinder
from ohai.cpu.inferences import Inferences
from ohai.cpu.lowerings import Lowerings
from ohai.cpu.machine import Machine
from ohai.cpu.plan import Plan
from ohai.cpu.schedule import Schedule
from ohai.cpu.slots import Slots
from ohai.cpu.views import View
from ohai.cpu.weights import Stored, WeightStore
from ohai.errors import LimitError
from ohai.graph import Node, Operand, TensorType, Value
from ohai.ops.reshaping import Identity


class Planner:
    """A plan runs from node `start` until `stop`, or until a shape that depends on data."""

    def __init__(
        self, machine: Machine, store: WeightStore, schedule: Schedule, start: int, stop: int
    ) -> None:
        self._machine = machine
        self._store = store
        self._schedule = schedule
        self._start, self._stop = start, stop
        self._inferences = Inferences()
        self._assembler: _Assembler | None = None

    def plan(self, inputs: Mapping[Value, TensorType]) -> Plan:
        nodes = map(self._schedule.nodes.__getitem__, range(self._start, self._stop))
        inferred = self._inferences.update(inputs, nodes)
        end = self._start + len(inferred)
        outputs = self._schedule.outputs_of(self._start, end, inputs)
        self._inferences.add_stored(outputs)
        boundary = list(inputs), outputs
        # The caller's buffers have the first slots, so other buffers mean other steps.
        if self._assembler is None or self._assembler.boundary != boundary:
            self._assembler = _Assembler(self._machine, self._store, self._inferences, *boundary)
        return self._assembler.assemble(inferred, end)


class _Assembler:
    """Lowers inferred nodes between fixed inputs and outputs, and joins the fragments."""

    def __init__(
        self,
        machine: Machine,
        store: WeightStore,
        inferences: Inferences,
        inputs: list[Value],
        outputs: list[Value],
    ) -> None:
        self.boundary = inputs, outputs
        self._machine = machine
        self._store = store
        self._inferences = inferences
        self._slots = Slots(len(inputs) + len(outputs))
        self._homes = HomeFinder(self._slots)
        self._lowerings = Lowerings(machine.target, store, self._slots)
        self._copies = [Node(Identity(), [value], [Value()], value.name) for value in outputs]
        self._stored: dict[Value, View] = {}
        self._folded: dict[Value, tuple[Operand, View, Stored]] = {}

    def assemble(self, nodes: list[Node], end: int) -> Plan:
        (inputs, outputs), known, inferred = (
            self.boundary,
            self._inferences.known,
            self._inferences.of,
        )
        slots = enumerate(inputs + outputs, lib.SLOT_FIRST_INPUT)
        buffers = [View.whole(slot, known[v].dtype, known[v].shape) for slot, v in slots]
        views = self._stored | dict(zip(inputs, buffers, strict=False))
        homes = dict(zip(outputs, buffers[len(inputs) :], strict=True))
        sizes: dict[int, int] = {}
        tables: dict[int, Stored] = {}
        computed = [node for node in nodes if not inferred[node].is_folded]
        if self._machine.target.isa.is_native:
            moves = [(node, inferred[node]) for node in computed if isinstance(node.op, MOVES)]
            self._homes.find(moves, homes, sizes)

        self._lowerings.start_plan()
        fragments = []
        for node in computed:
            sources = tuple([views.get(v) or self._fixed(v, tables) for v in node.inputs])
            offered = tuple(map(homes.get, node.outputs))
            fragment = self._lowerings.lower(node, inferred[node], sources, offered)
            views.update(zip(node.outputs, fragment.results, strict=False))
            if fragment.touched or fragment.tables or fragment.runs_in_python:
                fragments.append(fragment)
        for node, value, home in zip(self._copies, outputs, buffers[len(inputs) :], strict=True):
            source = views.get(value) or self._fixed(value, tables)
            if source != home and not source.is_same(home):
                fragments.append(self._lowerings.copy(node, known[value], source, home))
        for fragment in fragments:
            sizes.update(fragment.sizes)
            tables.update(fragment.tables)
        results = [(value, TensorType(known[value].dtype, known[value].shape)) for value in outputs]
        stored = self._slots.stored | tables
        plan = Plan(
            self._machine, fragments, self._slots.count, stored, sizes, inputs, results, end
        )
        self._check_size(plan.memory_bytes + sum(buffer.nbytes for buffer in buffers))
        return plan

    def _check_size(self, nbytes: int) -> None:
        limits.working_bytes.check(nbytes, "the memory that a run needs", self._store.allowance)
        slots = self._slots.count
        if nbytes >> lib.OFFSET_BITS or slots >> 63 - lib.OFFSET_BITS:
            raise LimitError(f"a plan cannot address {nbytes} bytes in {slots} tensors")

    def _fixed(self, value: Value, tables: dict[int, Stored]) -> View:
        """A view of a value that no step computes: a constant, a variable or a folded result."""
        operand = self._inferences.known[value]
        if value.data is not None:
            stored = self._store.constant(value.data)
            view = self._slots.view_of_stored(stored, operand, not value.is_variable)
            return self._stored.setdefault(value, view)
        if value not in self._folded or self._folded[value][0] is not operand:
            view = self._slots.view((value, "folded"), operand)
            self._folded[value] = operand, view, Stored(operand.data)
        _, view, stored = self._folded[value]
        tables[view.slot] = stored
        return view
