"""Makes plans for a stretch of a graph, redoing only what the new shapes change."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

from ohai._kernels import lib
from ohai.cpu.builder import Builder
from ohai.cpu.fragments import Fragment, make_copy, make_fragment
from ohai.cpu.homes import MOVES, find_homes
from ohai.cpu.machine import Machine
from ohai.cpu.plan import Plan
from ohai.cpu.schedule import Schedule
from ohai.cpu.slots import Slots
from ohai.cpu.views import View
from ohai.cpu.weights import Stored, WeightStore
from ohai.graph import NeedsData, Node, Operand, TensorType, Value
from ohai.graph.evaluation import checked_type
from ohai.ops.reshaping import Identity
from ohai.passes.inference import Folder, stored_operands


class Planner:
    """A plan runs from node `start` until `stop`, or until a shape that depends on data.

    Each node's last inference and lowering are kept, with what they were made from. A result that
    has not changed stays the very same object, so most nodes are passed over after one comparison.
    """

    def __init__(
        self, machine: Machine, store: WeightStore, schedule: Schedule, start: int, stop: int
    ) -> None:
        self._machine = machine
        self._store = store
        self._schedule = schedule
        self._start, self._stop = start, stop
        self._inputs: set[Value] = set()
        self._known: dict[Value, Operand] = {}
        self._inferred: dict[Node, tuple[list[int], list[Operand]]] = {}
        self._boundary: tuple[list[Value], list[Value]] | None = None

    def plan(self, inputs: Mapping[Value, TensorType]) -> Plan:
        for value in self._inputs - inputs.keys():  # A tensor list has taken its place.
            self._known.pop(value, None)
        self._inputs = set(inputs)
        for value, given in inputs.items():
            if self._known.get(value) != given:
                self._known[value] = Operand(given.dtype, checked_type(given).shape)
        nodes = self._infer()
        end = self._start + len(nodes)
        outputs = self._schedule.outputs_of(self._start, end, inputs)
        self._known |= stored_operands(value for value in outputs if value not in self._known)
        if self._boundary != (list(inputs), outputs):
            self._restart(list(inputs), outputs)
        return self._assemble(nodes, list(inputs), outputs, end)

    def _infer(self) -> list[Node]:
        known, folder, nodes = self._known, Folder(), self._schedule.nodes
        for position in range(self._start, self._stop):
            node = nodes[position]
            if node not in self._inferred:
                known |= stored_operands(v for v in node.inputs if v not in known)
            try:
                operands = [known[value] for value in node.inputs]
            except KeyError:  # It reads a tensor list or a closure.
                return list(nodes[self._start : position])
            identities = list(map(id, operands))
            if node in self._inferred and self._inferred[node][0] == identities:
                continue
            try:
                results = folder.results(node, operands)
            except NeedsData:
                return list(nodes[self._start : position])
            for value, result in zip(node.outputs, results, strict=True):
                if not _is_same(known.get(value), result):
                    known[value] = result
            self._inferred[node] = identities, operands  # Holding them keeps their ids theirs.
        return list(nodes[self._start : self._stop])

    def _restart(self, inputs: list[Value], outputs: list[Value]) -> None:
        """The caller's buffers have the first slots, so other buffers mean other steps."""
        self._boundary = inputs, outputs
        self._slots = Slots(len(inputs) + len(outputs))
        self._lowered: dict[Node, tuple[object, object, Fragment]] = {}
        self._folded: dict[Value, tuple[Operand, View, Stored]] = {}
        self._copies = [Node(Identity(), [value], [Value()], value.name) for value in outputs]

    def _assemble(
        self, nodes: list[Node], inputs: list[Value], outputs: list[Value], end: int
    ) -> Plan:
        known = self._known
        slots = enumerate(inputs + outputs, lib.SLOT_FIRST_INPUT)
        buffers = [View.whole(slot, known[v].dtype, known[v].shape) for slot, v in slots]
        views = dict(zip(inputs, buffers, strict=False))
        homes = dict(zip(outputs, buffers[len(inputs) :], strict=True))
        sizes: dict[int, int] = {}
        tables: dict[int, Stored] = {}
        computed = [
            node for node in nodes if not node.outputs or known[node.outputs[0]].data is None
        ]
        if self._machine.target.isa.is_native:
            moves = [node for node in computed if isinstance(node.op, MOVES)]
            find_homes(moves, known, self._slots, homes, sizes)

        fragments = []
        for node in computed:
            sources = tuple([views.get(v) or self._fixed(v, views, tables) for v in node.inputs])
            fragment = self._lower(node, sources, [homes.get(value) for value in node.outputs])
            views.update(zip(node.outputs, fragment.results, strict=True))
            if fragment.touched or fragment.tables or fragment.runs_in_python:
                fragments.append(fragment)
        for node, buffer in zip(self._copies, buffers[len(inputs) :], strict=True):
            source = views.get(node.inputs[0]) or self._fixed(node.inputs[0], views, tables)
            if not source.is_same(buffer):
                fragments.append(self._deliver(node, source, buffer))
        for fragment in fragments:
            sizes.update(fragment.sizes)
            tables.update(fragment.tables)
        results = [(value, TensorType(known[value].dtype, known[value].shape)) for value in outputs]
        stored = self._slots.stored | tables
        return Plan(
            self._machine, fragments, self._slots.count, stored, sizes, inputs, results, end
        )

    def _fixed(self, value: Value, views: dict[Value, View], tables: dict[int, Stored]) -> View:
        """A view of a value that no step computes: a constant, a variable or a folded result."""
        operand = self._known[value]
        if value not in self._folded or self._folded[value][0] is not operand:
            if value.data is None:
                view, stored = self._slots.view((value, "folded"), operand), Stored(operand.data)
            else:
                stored = self._store.constant(value.data)
                view = self._slots.view_of_stored(stored, operand, not value.is_variable)
            self._folded[value] = operand, view, stored
        _, views[value], stored = self._folded[value]
        tables[views[value].slot] = stored
        return views[value]

    def _lower(self, node: Node, inputs: tuple[View, ...], homes: list[View | None]) -> Fragment:
        inference = self._inferred[node]
        memo = self._lowered.get(node)
        if memo is None or memo[0] is not inference or memo[1] != (inputs, homes):
            types = [self._known[value] for value in node.outputs]
            builder = functools.partial(self._builder, node, inference[1], inputs, types, homes)
            fragment = make_fragment(builder, self._machine.target.isa.is_native)
            memo = self._lowered[node] = inference, (inputs, homes), fragment
        return memo[2]

    def _deliver(self, node: Node, source: View, buffer: View) -> Fragment:
        operands = [self._known[node.inputs[0]]]
        return make_copy(self._builder(node, operands, (source,), operands, [buffer]))

    def _builder(
        self,
        node: Node,
        operands: Sequence[Operand],
        inputs: tuple[View, ...],
        types: Sequence[Operand],
        homes: Sequence[View | None],
    ) -> Builder:
        target = self._machine.target
        return Builder(target, self._store, self._slots, node, operands, inputs, types, homes)


def _is_same(old: Operand | None, new: Operand) -> bool:
    if old is None or old != new:
        return False
    if old.data is None or new.data is None:
        return old.data is new.data
    return old.data.tobytes() == new.data.tobytes()
