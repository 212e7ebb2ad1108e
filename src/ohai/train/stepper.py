"""Runs training steps, each with its own update or several towards one: a virtual batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from ohai.cpu import Observer
from ohai.errors import RunError
from ohai.graph import Array, Graph, Node, Operator, Value, dtypes
from ohai.ops.dropout import TrainingDropout
from ohai.ops.guards import OutOfBounds
from ohai.ops.optimizers import Assign, AssignAdd
from ohai.runtime.context import Context
from ohai.runtime.model import Model
from ohai.train import roles
from ohai.train.roles import BOOKKEEPING


class Stepper:
    """With a `multiplier` above 1, steps sum their gradients, and every so many apply them."""

    def __init__(self, step: Graph, context: Context, multiplier: int = 1) -> None:
        self.multiplier = multiplier
        self._count = np.zeros(1, dtypes.INT32)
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
        try:
            results = self.model.run(inputs, outputs, observer)
        except OutOfBounds as error:
            raise RunError(error.reason) from None
        if self._update is not None:
            self._count += 1
            if self.pending >= self.multiplier:
                self.flush()
        return results

    @property
    def pending(self) -> int:
        """The steps whose gradients wait to be applied."""
        return int(self._count[0])

    @property
    def state(self) -> dict[str, Array]:
        """The live arrays of a half-finished virtual batch."""
        sums = {f"sum.{index}": total for index, total in enumerate(self._sums)}
        kept = {f"last.{index}": scalar for index, scalar in enumerate(self._kept)}
        return {"steps": self._count} | sums | kept

    def flush(self) -> None:
        """Apply the gradients summed so far."""
        if self.pending and self._update is not None:
            try:
                self._update.run([])
            finally:
                self.discard()

    def discard(self) -> None:
        for array in (self._count, *self._sums):
            array.fill(0)

    def continue_from(self, other: Stepper) -> None:
        """Take over a half-finished virtual batch, except for weights that changed shape."""
        theirs = other.state
        for name, array in self.state.items():
            if name in theirs and array.shape == theirs[name].shape:
                array[...] = theirs[name]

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
            node = self._as_in_file(node)
            self._observer.before(node, inputs[: len(node.inputs)])

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        if node.name != BOOKKEEPING:
            node = self._as_in_file(node)
            self._observer.after(node, inputs[: len(node.inputs)], outputs)

    def _as_in_file(self, node: Node) -> Node:
        if isinstance(node.op, AssignAdd) and node.name in self._stand_ins:
            return node.replace(op=self._stand_ins[node.name])
        if isinstance(node.op, TrainingDropout):
            return node.replace(inputs=node.inputs[:1])
        return node
