"""Checks that a node runs on native kernels and gives what its reference gives in float64.

Among the inputs a numpy array is an input of the model, a `Placed` is what it says, and anything
else is a constant parameter.
"""

from typing import NamedTuple

import numpy as np
from helpers.engines import assert_agree, reference, run
from helpers.patterns import Sketch

from ohai.graph import Value

# The ways in which an input can lie in memory when a kernel meets it.
LAYOUTS = ["dense", "permuted", "flipped", "strided", "inset", "broadcast"]
# Where weights can come from.
SOURCES = ["constant", "variable", "dense", "permuted"]
# Below, at and above one and several vectors, of four lanes, of eight and of sixteen.
WIDTHS = [1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 25, 31, 32, 33, 41, 48, 49, 64, 67, 81]
SPECIALS = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, 3e38, -3e38, 1e-30, 0.5, -2.5])


class Placed(NamedTuple):
    array: np.ndarray
    how: str  # One of LAYOUTS or SOURCES.


def constant(array):
    return Placed(array, "constant")


class Case(Sketch):
    """A graph together with the arrays to run it on."""

    def __init__(self):
        super().__init__()
        self.arrays = []

    def __call__(self, primitive, *inputs, **attributes):
        return super().__call__(primitive, *map(self.place, inputs), **attributes)

    def place(self, given):
        if isinstance(given, np.ndarray):
            self.arrays.append(given.copy())
            return self.input(given.shape, given.dtype)
        if not isinstance(given, Placed):
            return given
        x, how = given
        if how in ("constant", "variable"):
            return Value(data=x.copy(), is_variable=how == "variable")
        if how == "dense" or not x.ndim:
            return self.place(x)
        axes = list(range(x.ndim))
        if how == "permuted":
            return self("Transpose", x.T, axes[::-1])
        if how == "flipped":
            return self("ReverseV2", np.flip(x), axis=tuple(axes))
        if how == "broadcast":
            return self("BroadcastTo", x[..., :1], x.shape)
        if how == "strided":
            return self("StridedSlice", x.repeat(2, -1), [1], [1 << 30], [-1], [2])
        return self("SliceFusion", np.pad(x, 1), [1] * x.ndim, x.shape)

    def compute(self, engine, *outputs, wide=True):
        """What the kernels give, and what the references give."""
        executor = engine.executor(self.returning(*outputs))
        results = run(executor, self.arrays)
        assert not executor.python_nodes, executor.python_nodes
        return results, reference(self.graph, self.arrays, wide)

    def check(self, engine, *outputs, tolerance=2e-5, wide=True):
        results, expected = self.compute(engine, *outputs, wide=wide)
        context = f"of {[node.op for node in self.graph.nodes]} on {self.graph.inputs}"
        assert_agree(results, expected, tolerance, context)
        return results


def check(engine, primitive, *inputs, outputs=1, tolerance=2e-5, wide=True, **attributes):
    case = Case()
    results = case(primitive, *inputs, outputs=outputs, **attributes)
    return case.check(engine, *results, tolerance=tolerance, wide=wide)
