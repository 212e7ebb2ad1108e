"""Runs a graph whose shapes or route depend on data, planning each stretch when it is reached."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ohai import limits
from ohai.cpu.machine import Machine
from ohai.cpu.memory.blocks import dense
from ohai.cpu.memory.workspace import Workspace
from ohai.cpu.planning.plan import Plan
from ohai.cpu.planning.planner import Planner
from ohai.cpu.planning.schedule import Schedule
from ohai.cpu.weights import WeightStore
from ohai.graph import Array, Graph, TensorType, Value, dtypes
from ohai.ops.control import ControlOperator
from ohai.shapes.family import Family, family_key
from ohai.shapes.sources import MOST_READ
from ohai.support.recent import Recent

_PLANS_KEPT = 8

# What a running graph holds: arrays, tensor lists and closures.
Values = dict[Value, Any]


class Resources(NamedTuple):
    machine: Machine
    store: WeightStore
    workspace: Workspace


class Stages:
    """The plans for one graph. With `node_by_node`, each is of a single node."""

    def __init__(self, graph: Graph, resources: Resources, node_by_node: bool = False) -> None:
        self.schedule = Schedule(graph, node_by_node)
        self.allowance = resources.store.allowance
        self._resources = resources
        self._planners: dict[Hashable, Planner] = {}
        self._loops: dict[Graph, Stages] = {}
        self._plans: dict[int, Recent[Plan]] = defaultdict(lambda: Recent(_PLANS_KEPT))
        self._read: dict[int, list[Value]] = {}  # The inputs whose values a stage is planned for.

    def plan(
        self,
        start: int,
        inputs: Mapping[Value, TensorType],
        arrays: Mapping[Value, Array] | None = None,
    ) -> Plan:
        """It may go further if it is given the `arrays`. Weights are reserved, but not filled."""
        read = {v: arrays[v] for v in self._read.get(start, ()) if v in arrays} if arrays else {}
        read = {value: x for value, x in read.items() if x.size <= MOST_READ}
        plans = self._plans[start]
        key = (*inputs, *inputs.values(), *read, *(x.tobytes() for x in read.values()))
        plan = plans.get(key) or plans.put(
            key, self._planner(start, inputs, read).plan(inputs, read)
        )
        unread = [value for value in plan.awaited if value not in self._read.get(start, ())]
        if arrays and unread:
            self._read[start] = [*self._read.get(start, ()), *unread]
            return self.plan(start, inputs, arrays)
        return plan

    def advance(self, start: int, values: Values) -> int:
        """Run the plan that begins at `start`, and give its end: `start` if there is none."""
        node = self.schedule.nodes[start]
        if isinstance(node.op, ControlOperator):
            return start
        wanted = node.inputs if self.schedule.node_by_node else values
        tensors = {v: x for v in wanted if isinstance(x := values.get(v), np.ndarray)}
        plan = self.plan(
            start, {v: TensorType(x.dtype, x.shape) for v, x in tensors.items()}, tensors
        )
        if plan.end > start:
            machine, store, workspace = self._resources
            store.fill(machine)
            inputs = [dense(tensors[value]) for value in plan.inputs]
            outputs = [np.empty(result.shape, result.dtype) for result in plan.output_types]
            plan.run(workspace.at_least(plan.memory_bytes), inputs + outputs)
            values.update(zip(plan.outputs, outputs, strict=True))
        return plan.end

    def of_loop(self, body: Graph) -> Stages:
        if body not in self._loops:
            self._loops[body] = Stages(body, self._resources)
        return self._loops[body]

    def _planner(
        self, start: int, inputs: Mapping[Value, TensorType], read: Mapping[Value, Array]
    ) -> Planner:
        key = start, family_key(inputs, read), limits.tensor_bytes.value
        if key not in self._planners:
            machine, store, _ = self._resources
            stop = start + 1 if self.schedule.node_by_node else len(self.schedule.nodes)
            family = Family(inputs, list(read))
            self._planners[key] = Planner(machine, store, self.schedule, range(start, stop), family)
        return self._planners[key]


def read(values: Values, wanted: Sequence[Value]) -> list[Any]:
    return [values[value] if value in values else _stored(value) for value in wanted]


def _stored(value: Value) -> Any:
    data = value.data
    return data.item() if data is not None and data.dtype == dtypes.LIST else data
