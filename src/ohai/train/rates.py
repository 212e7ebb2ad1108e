"""The learning rate: a variable that the optimisers read, so that changing it rebuilds nothing."""

from __future__ import annotations

import numpy as np

from ohai.errors import InputError
from ohai.graph import Array, Graph, Value, dtypes
from ohai.graph.evaluation import evaluate
from ohai.train import roles

_LARGEST = float(np.finfo(np.float32).max)


def checked_rate(rate: float, role: str = "the learning rate") -> float:
    if not 0 <= rate <= _LARGEST:
        raise InputError(f"{role} must be a finite number, 0 or more, and is {rate}")
    return float(rate)


class Rates:
    """The rate of each optimiser of a graph. A file may also compute them, on a schedule."""

    def __init__(self, whole: Graph) -> None:
        self._whole = whole
        self._values = list(dict.fromkeys(update.rate for update in roles.updates(whole)))
        self.stored: list[Array] = [v.data for v in self._values if v.data is not None]

    @property
    def are_stored(self) -> bool:
        return len(self.stored) == len(self._values)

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

    def graph_with_stored(self) -> Graph:
        """The graph with one variable in place of the computed rates."""
        graph = self._whole.shallow_copy()
        data = np.array(self.first(), dtypes.FLOAT32)
        variable = Value("learning_rate", data=data, is_variable=True)
        for update in roles.updates(graph):
            if update.rate.data is None:
                graph.insert(update.reading(rate=variable))
        return graph
