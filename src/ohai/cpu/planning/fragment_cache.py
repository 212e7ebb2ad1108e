"""Fragments, each made once for all the layers and sizes that it is right for."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence

from ohai import limits
from ohai.cpu.machine import Target
from ohai.cpu.planning.fragments import Fragment, make_copy, make_fragment
from ohai.cpu.planning.inference_cache import Inference
from ohai.cpu.planning.slots import Slots
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.code import renumbered
from ohai.cpu.steps.views import View
from ohai.cpu.weights import WeightStore
from ohai.graph import Node, Operand
from ohai.shapes.keys import is_compared
from ohai.sizes.tracing import Tracer, Variants

Homes = tuple[View | None, ...]

_PLAN_BYTES_PER_INPUT = 1024


class Lowerings:
    """Nodes that share an inference, and whose views differ only in their slots, share steps."""

    def __init__(self, target: Target, store: WeightStore, slots: Slots, tracer: Tracer) -> None:
        self._target = target
        self._store = store
        self._slots = slots
        self._variants = Variants(tracer)
        self._made_bytes = self._allowance = 0

    def start_plan(self) -> None:
        self._made_bytes = self._allowance = 0

    def lower(
        self, node: Node, inference: Inference, inputs: tuple[View, ...], homes: Homes
    ) -> Fragment:
        question = node, inference, inputs, homes
        return self._variants.get(question, functools.partial(self._lower, *question))

    def copy(self, node: Node, operand: Operand, source: View, home: View) -> Fragment:
        return make_copy(self.builder(node, [operand], (source,), [operand], (home,)))

    def builder(
        self,
        node: Node,
        operands: Sequence[Operand],
        inputs: tuple[View, ...],
        types: Sequence[Operand],
        homes: Homes = (),
    ) -> FragmentBuilder:
        homes = homes or (None,) * len(types)
        return FragmentBuilder(
            self._target, self._store, self._slots, node, operands, inputs, types, homes
        )

    def _lower(
        self, node: Node, inference: Inference, inputs: tuple[View, ...], homes: Homes
    ) -> Fragment:
        builders: list[FragmentBuilder] = []

        def new_builder() -> FragmentBuilder:
            builders.append(
                self.builder(node, inference.operands, inputs, inference.results, homes)
            )
            return builders[-1]

        slots = [view.slot for view in (*inputs, *homes) if view is not None]
        places = {slot: place for place, slot in enumerate(slots)}
        pattern = (
            inference,
            *[view and (places[view.slot], *view[1:]) for view in (*inputs, *homes)],
            *map(self._origin, inputs, inference.operands),
        )
        their_slots, fragment = self._variants.get(
            pattern, lambda: (slots, make_fragment(new_builder, self._target.isa.is_native))
        )
        if fragment.node is not node or their_slots != slots:
            fragment = self._twin(node, fragment, dict(zip(their_slots, slots, strict=True)))
        self._made_bytes += sum(b.effort for b in builders) or len(fragment.code.data)
        self._allowance += _PLAN_BYTES_PER_INPUT * len(inputs)
        limits.plan_bytes.check(self._made_bytes, "the plan's byte size", self._allowance)
        return fragment

    def _origin(self, view: View, operand: Operand) -> Hashable:
        """Steps may use what was packed from a constant, which a twin's must then equal."""
        if view.slot in self._slots.constant_sizes:
            return "constant" if is_compared(operand) else view.slot
        return "variable" if view.slot in self._slots.stored else "computed"

    def _twin(self, node: Node, fragment: Fragment, numbers: dict[int, int]) -> Fragment:
        for index, slot in enumerate((*fragment.sizes, *fragment.tables)):
            numbers[slot] = self._slots.number((node, "twin", index))

        def moved(views: Sequence[View]) -> tuple[View, ...]:
            return tuple([View(numbers.get(view[0], view[0]), *view[1:]) for view in views])

        return Fragment(
            node,
            renumbered(fragment.code, numbers),
            moved(fragment.inputs),
            moved(fragment.results),
            fragment.runs_in_python,
            tuple([numbers.get(slot, slot) for slot in fragment.touched]),
            {numbers[slot]: size for slot, size in fragment.sizes.items()},
            {numbers[slot]: table for slot, table in fragment.tables.items()},
            {numbers[out]: numbers.get(old, old) for out, old in fragment.overwritable.items()},
            fragment.scratch_bytes,
        )
