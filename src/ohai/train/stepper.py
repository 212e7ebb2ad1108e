"""Runs training steps, each with its own update or several towards one: a virtual batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ohai.cpu import Observer
from ohai.graph import Array, Graph, Node, Operator, Value, dtypes
from ohai.ops.optimizers import Assign, AssignAdd
from ohai.runtime.context import Context
from ohai.runtime.model import Model
from ohai.train import roles
from ohai.train.modes import BOOKKEEPING


class Stepper:
    """With a `multiplier` above 1, steps sum their gradients, and every so many apply them."""

    def __init__(self, step: Graph, context: Context, multiplier: int = 1) -> None:
        self.multiplier = multiplier
        self._count = 0
        self._pending = False
        self._sums: list[Array] = []
        self._kept: list[Array] = []
        self._stand_ins: dict[str, Operator] = {}
        self._update: Model | None = None
        if multiplier > 1 and roles.updates(step):
            step = step.shallow_copy()
            self._update = Model(self._split_off_updates(step), context=context)
        self.model = Model(step, context=context)

    def run(
        self,
        inputs: Sequence[Array],
        outputs: Sequence[Array | None] | None = None,
        observer: Observer | None = None,
    ) -> list[Array]:
        if observer is not None:
            observer = _FileObserver(observer, self._stand_ins)
        results = self.model.run(inputs, outputs, observer)
        self._pending = True
        self._count += 1
        if self._count >= self.multiplier:
            self.flush()
        return results

    def flush(self) -> None:
        """Apply the gradients summed so far."""
        pending, self._pending, self._count = self._pending, False, 0
        if pending and self._update is not None:
            try:
                self._update.run([])
            finally:
                for total in self._sums:
                    total.fill(0)

    def restart_count(self) -> None:
        self._count = 0

    def continue_from(self, other: Stepper) -> None:
        """Take over a half-finished virtual batch, except for weights that changed shape."""
        self._count, self._pending = other._count, other._pending
        for mine, theirs in (self._sums, other._sums), (self._kept, other._kept):
            for new, old in zip(mine, theirs, strict=False):
                if new.shape == old.shape:
                    new[...] = old

    def _split_off_updates(self, step: Graph) -> Graph:
        """Make `step` sum its gradients, and give the graph that applies the sums."""
        updates = Graph(name=step.name)
        kept: dict[Value, Value] = {}
        for update in roles.updates(step):
            assert update.weight.data is not None  # Whatever a node overwrites is a variable.
            self._sums.append(np.zeros_like(update.weight.data))
            total = Value(f"sum.{update.weight.name}", data=self._sums[-1], is_variable=True)
            step.insert(update.node.replace(op=AssignAdd(), inputs=(total, update.gradient)))
            self._stand_ins[update.node.name] = update.node.op
            node = update.reading(gradient=total)
            for value in node.inputs:
                if value.data is None and value not in kept:
                    kept[value] = self._keep(step, value)
            updates.insert(node.replace(inputs=[kept.get(value, value) for value in node.inputs]))
        return updates

    def _keep(self, step: Graph, scalar: Value) -> Value:
        """A variable with the last value of something that a step computes, like Adam's powers."""
        self._kept.append(np.zeros(1, dtypes.FLOAT32))
        variable = Value(scalar.name, data=self._kept[-1], is_variable=True)
        step.add(Assign(), variable, scalar, name=BOOKKEEPING)
        return variable


class _FileObserver:
    """Reports the file's nodes: no added ones, and a sum as the optimiser it stands for."""

    def __init__(self, observer: Observer, stand_ins: Mapping[str, Operator]) -> None:
        self._observer = observer
        self._stand_ins = stand_ins

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        if node.name != BOOKKEEPING:
            self._observer.before(self._as_in_file(node), inputs)

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if node.name != BOOKKEEPING:
            self._observer.after(self._as_in_file(node), inputs, outputs)

    def _as_in_file(self, node: Node) -> Node:
        if isinstance(node.op, AssignAdd) and node.name in self._stand_ins:
            return node.replace(op=self._stand_ins[node.name])
        return node
