"""The learning rate: a variable that the optimisers read, so that changing it rebuilds nothing."""

from __future__ import annotations

import numpy as np

from ohai.errors import InputError, ModelError
from ohai.graph import Array, Graph, Value, dtypes
from ohai.graph.evaluation import evaluate
from ohai.ops.guards import LARGEST_FLOAT
from ohai.train import roles


def checked_rate(rate: float, role: str = "the learning rate") -> float:
    if not 0 <= rate <= LARGEST_FLOAT:
        raise InputError(f"{role} must be a finite number, 0 or more, and is {rate}")
    return float(rate)


class Rates:
    """The rate of each optimiser of a graph. A file may also compute them, on a schedule."""

    def __init__(self, whole: Graph) -> None:
        self._whole = whole
        self._values = list(dict.fromkeys(update.rate for update in roles.updates(whole)))
        self._stored: list[Array] = [v.data for v in self._values if v.data is not None]
        if not all(stored.size for stored in self._stored):
            raise ModelError("an optimiser's learning rate is an empty tensor")

    @property
    def are_stored(self) -> bool:
        return len(self._stored) == len(self._values)

    def read(self) -> Array:
        return np.array([stored.flat[0] for stored in self._stored], dtypes.FLOAT32)

    def write(self, rates: Array | float) -> None:
        """One rate for all, or what `read` gave."""
        for stored, rate in zip(
            self._stored, np.broadcast_to(rates, len(self._stored)), strict=True
        ):
            stored.fill(rate)

    def first(self) -> float:
        """The first optimiser's rate in the next step; 0 if there is none, or inputs decide it."""
        if not self._values:
            return 0.0
        results: dict[Value, Array] = {}
        rate = self._values[0]
        for node in self._whole.ancestors([rate]) if rate.data is None else ():
            arrays = [results.get(value, value.data) for value in node.inputs]
            if node.op.writes or any(array is None for array in arrays):
                return 0.0
            results.update(zip(node.outputs, evaluate(node, arrays), strict=True))
        data = results.get(rate, rate.data)
        return float(data.flat[0]) if data is not None and data.size else 0.0

    def graph_with(self, graph: Graph, rates: Array) -> Graph:
        """A copy of a graph that shares these stored rates, with others in their place."""
        changed = graph.shallow_copy()
        pairs = zip(self._values, self._stored, rates, strict=True)
        changed.substitute({v: v.replace(data=np.full_like(old, new)) for v, old, new in pairs})
        return changed

    def graph_with_stored(self) -> Graph:
        """The graph with one variable in place of the computed rates."""
        graph = self._whole.shallow_copy()
        data = np.array(self.first(), dtypes.FLOAT32)
        variable = Value("learning_rate", data=data, is_variable=True)
        for update in roles.updates(graph):
            if update.rate.data is None:
                graph.insert(update.reading(rate=variable))
        return graph
