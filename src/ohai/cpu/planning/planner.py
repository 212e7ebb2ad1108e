"""Finds the plan for a stretch of a graph: by filling a template, or by making one first."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping, Sequence

from ohai import limits
from ohai.cpu.machine import Machine
from ohai.cpu.planning.assembly import Assembler, Assembly, Boundary
from ohai.cpu.planning.inference_cache import Inferences, Inferred
from ohai.cpu.planning.plan import Plan
from ohai.cpu.planning.schedule import Schedule
from ohai.cpu.planning.template import Template
from ohai.cpu.steps.code import OFFSET_BITS
from ohai.cpu.timing import planning
from ohai.cpu.weights import WeightStore
from ohai.errors import Error, LimitError
from ohai.graph import Array, TensorType, Value
from ohai.graph.evaluation import checked_type
from ohai.passes.optimize import check_ranks
from ohai.shapes.family import Family, Member
from ohai.shapes.inference import Folder
from ohai.shapes.sources import inputs_behind
from ohai.support import collector, log

_TEMPLATES_KEPT = 32
# What was learnt of each node is dropped after this many templates, or a quarter as many plans
# without symbols, which leave more behind.
_TEMPLATES_PER_MEMORY = 32
_PLAN_WEIGHT = 4
# A template that pins a symbol, or fails, costs one credit. One that serves again earns one.
FIRST_CREDIT, _MOST_CREDIT = 3, 8


class Planner:
    """For one family of inputs. A plan runs the `nodes`, up to a shape that depends on data."""

    def __init__(
        self, machine: Machine, store: WeightStore, schedule: Schedule, nodes: range, family: Family
    ) -> None:
        self._machine = machine
        self._store = store
        self._schedule = schedule
        self._nodes = nodes
        self._family = family
        self._templates: list[tuple[Hashable, Template]] = []
        self._credit = FIRST_CREDIT
        self._weight = 0  # Of what has been made since the last fresh start.
        self._start_afresh()

    @planning
    def plan(self, inputs: Mapping[Value, TensorType], arrays: Mapping[Value, Array]) -> Plan:
        """`arrays` has those that the family reads. Weights are reserved, but not filled."""
        member = self._family.member(inputs.values(), arrays)
        plan = self._fill(member) or self._make(inputs, arrays)
        nbytes = plan.memory_bytes + plan.buffer_bytes
        limits.working_bytes.check(nbytes, "the memory that a run needs", self._store.allowance)
        if nbytes >> OFFSET_BITS:
            raise LimitError(f"a plan cannot address {nbytes} bytes")
        return plan

    def _fill(self, member: Member) -> Plan | None:
        for index, (form, template) in enumerate(self._templates):
            if form == member.form and (plan := template.fill(member.sizes)):
                self._templates.insert(0, self._templates.pop(index))
                self._credit = min(self._credit + 1, _MOST_CREDIT)
                return plan
        return None

    @collector.paused()
    def _make(self, inputs: Mapping[Value, TensorType], arrays: Mapping[Value, Array]) -> Plan:
        for given in inputs.values():
            checked_type(given)
        if self._weight >= _TEMPLATES_PER_MEMORY:
            self._start_afresh()
        weight, self._weight = self._weight, _TEMPLATES_PER_MEMORY  # Unless all goes well.
        member, failure = self._family.member(inputs.values(), arrays), None
        if member.sizes and self._credit > 0:
            try:
                plan = self._make_for_many(member, inputs, arrays)
            except (Error, ArithmeticError, TypeError, ValueError) as error:
                failure = str(error)  # With numbers the message is better, or there is no fault.
            else:
                self._weight = weight + 1
                return plan
        plan = self._make_for_one(self._family.exactly(member))
        if failure is not None:
            log.debug(f"planning for one shape only, because with symbols {failure}")
            self._credit -= 1
        self._weight = weight + _PLAN_WEIGHT
        return plan

    def _make_for_many(
        self, member: Member, inputs: Mapping[Value, TensorType], arrays: Mapping[Value, Array]
    ) -> Plan:
        family, tracer = self._family, self._family.tracer
        while True:
            inferred = tracer.trace(functools.partial(self._infer, member))
            if not family.learn_required(member, inferred.guards):
                break
            member = family.member(inputs.values(), arrays)
        assembly, guards, is_pinned = tracer.trace(lambda: self._assemble(tracer.rely_on(inferred)))
        template = Template(self._machine, assembly, len(member.sizes), guards)
        plan = template.fill(member.sizes)
        if plan is None:
            raise OverflowError("a size does not fit 64 bits")
        self._credit -= is_pinned
        self._templates = [(member.form, template), *self._templates[: _TEMPLATES_KEPT - 1]]
        return plan

    def _make_for_one(self, member: Member) -> Plan:
        plan = Template(self._machine, self._assemble(self._infer(member)), 0, ()).fill(())
        assert plan is not None
        return plan

    def _infer(self, member: Member) -> Inferred:
        nodes = map(self._schedule.nodes.__getitem__, self._nodes)
        operands = self._family.operands(member)
        inferred = self._inferences.infer(operands, nodes, Folder())
        check_ranks(self._schedule.graph, inferred.known)
        return inferred

    def _assemble(self, inferred: Inferred) -> Assembly:
        schedule, inputs, start = self._schedule, self._family.inputs, self._nodes.start
        end = start + len(inferred.nodes)
        outputs = schedule.outputs_of(start, end, inputs)
        if end not in self._assemblers:
            self._assemblers[end] = Assembler(
                self._machine.target, self._store, self._family.tracer, len(inputs) + len(outputs)
            )
        boundary = Boundary(list(inputs), outputs, end, self._awaited(inferred))
        results = [self._inferences.operand(value, inferred.known) for value in outputs]
        assembly = self._assemblers[end].assemble(boundary, inferred, results)
        if assembly.slot_count >> 63 - OFFSET_BITS:
            raise LimitError(f"a plan cannot address {assembly.slot_count} tensors")
        return assembly

    def _awaited(self, inferred: Inferred) -> Sequence[Value]:
        if inferred.awaited is None:
            return ()
        return inputs_behind(
            inferred.awaited, self._family.inputs, inferred.known, self._schedule.producer
        )

    def _start_afresh(self) -> None:
        self._family.start_afresh()
        self._inferences = Inferences(self._family.variants)
        self._assemblers: dict[int, Assembler] = {}
        self._weight = 0
