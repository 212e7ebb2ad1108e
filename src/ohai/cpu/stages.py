"""Runs a graph whose shapes or route depend on data, planning each stretch when it is reached."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ohai.cpu.machine import Machine
from ohai.cpu.memory import dense
from ohai.cpu.plan import Plan
from ohai.cpu.planner import Planner
from ohai.cpu.schedule import Schedule
from ohai.cpu.weights import WeightStore
from ohai.cpu.workspace import Workspace
from ohai.graph import Graph, TensorType, Value, dtypes
from ohai.ops.control import ControlOperator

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
        self._resources = resources
        self._starts: dict[int, tuple[Planner, OrderedDict[Hashable, Plan]]] = {}

    def plan(self, start: int, inputs: Mapping[Value, TensorType]) -> Plan:
        """The weights that it needs are reserved, but not filled."""
        if start not in self._starts:
            machine, store, _ = self._resources
            stop = start + 1 if self.schedule.node_by_node else len(self.schedule.nodes)
            self._starts[start] = Planner(machine, store, self.schedule, start, stop), OrderedDict()
        planner, plans = self._starts[start]
        key = tuple(inputs.items())
        if key not in plans:
            plans[key] = planner.plan(inputs)
            if len(plans) > _PLANS_KEPT:
                plans.popitem(last=False)
        plans.move_to_end(key)
        return plans[key]

    def advance(self, start: int, values: Values) -> int:
        """Run the plan that begins at `start`, and give its end: `start` if there is none."""
        node = self.schedule.nodes[start]
        if isinstance(node.op, ControlOperator):
            return start
        wanted = node.inputs if self.schedule.node_by_node else values
        tensors = {v: x for v in wanted if isinstance(x := values.get(v), np.ndarray)}
        plan = self.plan(start, {v: TensorType(x.dtype, x.shape) for v, x in tensors.items()})
        if plan.end > start:
            machine, store, workspace = self._resources
            store.fill(machine)
            inputs = [dense(tensors[value]) for value in plan.inputs]
            outputs = [np.empty(result.shape, result.dtype) for result in plan.output_types]
            plan.run(workspace.at_least(plan.memory_bytes), inputs + outputs)
            values.update(zip(plan.outputs, outputs, strict=True))
        return plan.end


def read(values: Values, wanted: Sequence[Value]) -> list[Any]:
    return [values[value] if value in values else _stored(value) for value in wanted]


def _stored(value: Value) -> Any:
    data = value.data
    return data.item() if data is not None and data.dtype == dtypes.LIST else data
