"""How far a step moves the weights and the norms' statistics. A virtual batch divides both."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ohai.graph import Array, Graph, Value, dtypes
from ohai.ops.normalization import FusedBatchNorm
from ohai.train import checkpoints, roles
from ohai.train.rates import Rates
from ohai.train.stepper import Stepper

# What the names of a checkpoint's tensors for a virtual batch start with.
_VIRTUAL = "virtual_batch."


def take_virtual_batch(whole: Graph) -> tuple[int, dict[str, Array]]:
    """Remove a checkpoint's virtual batch. Gives its multiplier, and its state if it has one."""
    saved, size = checkpoints.take(whole, _VIRTUAL), np.ones(1, dtypes.INT32)
    if saved:
        checkpoints.restore({f"{_VIRTUAL}size": size}, saved)
    return int(size[0]), saved


class Pace:
    """Its numbers are variables of the step's graph, so changing them rebuilds nothing."""

    def __init__(self, whole: Graph) -> None:
        self.rates = Rates(whole)
        self._undivided_rates = self.rates.read()  # While a virtual batch is on.
        self._file_momenta = {
            node.outputs[0]: node.op.momentum
            for node in whole.nodes
            if isinstance(node.op, FusedBatchNorm) and roles.learns_statistics(node)
        }
        self._momenta = {y: np.array(m, dtypes.FLOAT32) for y, m in self._file_momenta.items()}

    def momentum_variables(self) -> dict[Value, Value]:
        """One for each batch norm that learns, by the norm's result."""
        return {y: Value("momentum", data=m, is_variable=True) for y, m in self._momenta.items()}

    def set_rate(self, rate: float) -> None:
        self.rates.write(rate)
        self._undivided_rates = self.rates.read()

    def set_momentum(self, momentum: float) -> None:
        for stored in self._momenta.values():
            stored.fill(momentum)

    def change_multiplier(self, old: int, new: int) -> None:
        if old == 1:
            self._undivided_rates = self.rates.read()
        self.rates.write(self._undivided_rates / new)
        for y, file_momentum in self._file_momenta.items():
            self._momenta[y].fill(file_momentum / new)

    def checkpoint(self, graph: Graph, stepper: Stepper) -> Graph:
        """Its rate is undivided, for a phone, where the virtual batch must be set anew."""
        if stepper.multiplier > 1:
            graph = self.rates.graph_with(graph, self._undivided_rates)
            checkpoints.store(graph, self._state(stepper, self.rates.read()))
        return graph

    def resume(self, saved: Mapping[str, Array], stepper: Stepper) -> None:
        rates = self.rates.read()
        checkpoints.restore(self._state(stepper, rates), saved)
        self.rates.write(rates)

    def _state(self, stepper: Stepper, rates: Array) -> dict[str, Array]:
        state = {"size": np.array([stepper.multiplier], dtypes.INT32), "rates": rates}
        state |= {f"momentum.{index}": m for index, m in enumerate(self._momenta.values())}
        return {_VIRTUAL + name: data for name, data in (state | stepper.state).items()}
