"""Lowers inferred nodes between fixed inputs and outputs, and lists the fragments in order."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ohai._kernels import lib
from ohai.cpu.machine import Target
from ohai.cpu.planning import loops
from ohai.cpu.planning.fragment_cache import Lowerings
from ohai.cpu.planning.fragments import Fragment
from ohai.cpu.planning.homes import MOVES, HomeFinder
from ohai.cpu.planning.inference_cache import Inference, Inferred
from ohai.cpu.planning.slots import Slots
from ohai.cpu.planning.tables import Recipe, Table, listed
from ohai.cpu.steps.views import View
from ohai.cpu.weights import Stored, WeightStore
from ohai.graph import Node, Operand, TensorType, Value
from ohai.ops.control import Repeat
from ohai.ops.reshaping import Identity
from ohai.sizes.tracing import Tracer


class Boundary(NamedTuple):
    """A plan takes `inputs` to `outputs` and ends before node `end`.

    It could go further if it knew the values of the `awaited` inputs.
    """

    inputs: Sequence[Value]
    outputs: Sequence[Value]
    end: int
    awaited: Sequence[Value]


class Assembly(NamedTuple):
    boundary: Boundary
    output_types: list[TensorType]
    fragments: list[Fragment]
    slot_count: int
    sizes: dict[int, int]  # Of the slots in the arena.
    tables: dict[int, Table]  # All other slots, apart from the caller's buffers.
    buffer_bytes: int


class Assembler:
    """The caller's buffers have the first slots, so it serves one list of inputs and outputs."""

    def __init__(self, target: Target, store: WeightStore, tracer: Tracer, buffers: int) -> None:
        self._target = target
        self._store = store
        self._slots = Slots(buffers)
        self._homes = HomeFinder(self._slots, tracer)
        self._lowerings = Lowerings(target, store, self._slots, tracer)
        self._stored: dict[Value, View] = {}
        self._sizes: dict[int, int] = {}
        self._tables: dict[int, Table] = {}

    def assemble(
        self, boundary: Boundary, inferred: Inferred, results: Sequence[Operand]
    ) -> Assembly:
        self._sizes, self._tables = {}, {}
        self._lowerings.start_plan()
        operands = [*(inferred.known[value] for value in boundary.inputs), *results]
        slots = enumerate(operands, lib.SLOT_FIRST_INPUT)
        buffers = [View.whole(slot, x.dtype, x.shape) for slot, x in slots]
        views = dict(zip(boundary.inputs, buffers, strict=False))
        homes = buffers[len(boundary.inputs) :]
        fragments = self._lower(inferred, views, dict(zip(boundary.outputs, homes, strict=True)))
        for value, result, home in zip(boundary.outputs, results, homes, strict=True):
            source = views.get(value) or self._fixed(value, result)
            if not source.is_same(home):
                node = Node(Identity(), [value], [Value()], value.name)
                fragments.append(self._lowerings.copy(node, result, source, home))
        for fragment in fragments:
            self._sizes.update(fragment.sizes)
            self._tables.update(fragment.tables)
        touched = {slot for fragment in fragments for slot in fragment.touched}
        tables = {**self._slots.stored, **self._tables}
        return Assembly(
            boundary,
            [TensorType(result.dtype, result.shape) for result in results],
            fragments,
            self._slots.count,
            self._sizes,
            {slot: table for slot, table in tables.items() if slot in touched},
            sum(buffer.nbytes for buffer in buffers),
        )

    def _lower(
        self, inferred: Inferred, views: dict[Value, View], homes: dict[Value, View]
    ) -> list[Fragment]:
        """Adds the view of each result to `views`."""
        computed = [(node, found) for node, found in inferred.nodes if not found.is_folded]
        if self._target.isa.is_native:
            moves = [(node, found) for node, found in computed if isinstance(node.op, MOVES)]
            self._homes.find(moves, homes, self._sizes)
        fragments = []
        for node, inference in computed:
            sources = self._views(node.inputs, inference.operands, views)
            if isinstance(node.op, Repeat):
                made = self._lower_loop(node, node.op, inference, sources)
            else:
                offered = tuple(map(homes.get, node.outputs))
                made = [self._lowerings.lower(node, inference, sources, offered)]
            views.update(zip(node.outputs, made[-1].results, strict=False))
            fragments += [f for f in made if f.touched or f.tables or f.sizes or f.code.data]
        return fragments

    def _lower_loop(
        self, node: Node, op: Repeat, inference: Inference, sources: tuple[View, ...]
    ) -> list[Fragment]:
        body = inference.body
        assert body is not None
        builder = self._lowerings.builder(node, inference.operands, sources, inference.results)
        loop = loops.Loop(builder, op)
        views = dict(zip(op.body.inputs, loop.arguments, strict=True))
        fragments = self._lower(body, views, {})
        operands = [body.known[value] for value in op.body.outputs]
        return loop.around(fragments, self._views(op.body.outputs, operands, views))

    def _views(
        self, values: Sequence[Value], operands: Sequence[Operand], views: Mapping[Value, View]
    ) -> tuple[View, ...]:
        pairs = zip(values, operands, strict=True)
        return tuple([views.get(value) or self._fixed(value, operand) for value, operand in pairs])

    def _fixed(self, value: Value, operand: Operand) -> View:
        """A view of a value that no step computes: a constant, a variable or a folded result."""
        if value.data is not None:
            if value not in self._stored:
                stored = self._store.constant(value.data)
                view = self._slots.view_of_stored(stored, operand, not value.is_variable)
                self._stored[value] = view
            return self._stored[value]
        view = self._slots.view((value, "folded"), operand)
        if view.slot not in self._tables:
            self._tables[view.slot] = (
                Recipe(listed, (operand.dtype, *operand.numbers()), operand.dtype)
                if operand.data is None
                else Stored(operand.data)
            )
        return view
