"""Tries what a device has compiled or loaded on one made-up input, before a model relies on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ohai.cpu import CpuExecutor, Program
from ohai.errors import DeviceError, Error
from ohai.graph import Array, Graph, Operand, TensorType, dtypes
from ohai.ops.quantization import Quantize
from ohai.ops.unary import Round
from ohai.shapes.samples import made_up

Runner = Callable[[Sequence[Array]], Sequence[Array]]

# Of an output's norm. Where values are rounded coarsely, one flipped rounding flips many more.
_TOLERANCE, _COARSE_TOLERANCE = 1e-3, 0.2
_NEGLIGIBLE = 1e-6
# An output may also be off by a few times what this relative change of the inputs does to it.
_NUDGE, _NUDGES_ALLOWED = 1e-4, 4
# The least float and the greatest integer. The later ones suit roots, logarithms and indices.
_RANGES = ((-1, 1), (0.1, 1), (0.1, 0))


class WrongResults(DeviceError):
    """The executable runs, and gives other values than it should."""


def cpu_runner(graph: Graph, types: Sequence[TensorType], threads: int) -> Runner:
    executor = CpuExecutor(Program(graph), threads)

    def run(inputs: Sequence[Array]) -> list[Array]:
        executor.prepare([TensorType(given.dtype, given.shape) for given in types])
        return executor.run(inputs)

    return run


class Trial:
    """An input and the outputs that `reference` gives. There are none if it takes no such input."""

    def __init__(
        self, graph: Graph, types: Sequence[Operand], reference: Runner, fp16: bool
    ) -> None:
        self._inputs: list[Array] = []
        self._expected: Sequence[Array] = ()
        self._nudged: Sequence[Array] = ()
        self._tolerance = _COARSE_TOLERANCE if fp16 or _rounds(graph) else _TOLERANCE
        random = np.random.default_rng(0)
        for bounds in _RANGES:
            inputs = [_made_up(given, random, *bounds) for given in types]
            nudged = [
                x if t.data is not None else _nudged(x, random)
                for x, t in zip(inputs, types, strict=True)
            ]
            try:
                results = reference(inputs), reference(nudged)
            except Error:
                continue
            self._inputs, (self._expected, self._nudged) = inputs, results
            if all(np.isfinite(output).all() for output in self._expected):
                break

    def require_agreement(self, run: Runner) -> None:
        if not self._expected:
            return
        outputs = zip(run(self._inputs), self._expected, self._nudged, strict=True)
        for index, (actual, expected, nudged) in enumerate(outputs):
            # What NaN does is up to the device.
            finite = np.isfinite(expected) & np.isfinite(nudged)
            got, wanted, near = (x[finite].astype(np.float64) for x in (actual, expected, nudged))
            error, size = _norm(got - wanted), _norm(wanted)
            allowed = self._tolerance * size + _NUDGES_ALLOWED * _norm(near - wanted)
            if not error <= allowed + _NEGLIGIBLE:
                raise WrongResults(
                    f"on a trial input its output {index} is off by {error:.3g}, "
                    f"where values are about {size:.3g}"
                )


def _rounds(graph: Graph) -> bool:
    results = (value.type for node in graph.nodes for value in node.outputs)
    halves = any(result and result.dtype == dtypes.FLOAT16 for result in results)
    return halves or any(isinstance(node.op, Quantize | Round) for node in graph.nodes)


def _made_up(given: Operand, random: np.random.Generator, least: float, most: int) -> Array:
    if given.data is not None:  # It follows from the sizes.
        return given.data
    is_data = given.dtype in (dtypes.INT8, dtypes.UINT8) and least < 0
    return made_up(given, random, floats=(least, 1), integers=(0, 127 if is_data else most))


def _nudged(x: Array, random: np.random.Generator) -> Array:
    if x.dtype.kind != "f":
        return x
    return np.asarray(x * (1 + random.uniform(-_NUDGE, _NUDGE, x.shape)), x.dtype)


def _norm(values: Array) -> float:
    """The root of the mean square."""
    with np.errstate(all="ignore"):
        return float(np.sqrt(np.square(values).sum() / max(values.size, 1)))
