"""How fast one core of this machine can multiply and add."""

from __future__ import annotations

import functools
import time

import numpy as np

from ohai.cpu import CpuExecutor, Program
from ohai.cpu.kernels import InstructionSet, chosen_instruction_set
from ohai.cpu.timing import timed_by
from ohai.graph import Graph, TensorType, dtypes
from ohai.ops.matmul import MatMulFusion

# Whole tiles on every instruction set, in the second cache, and long enough to hide the call.
_ROWS, _DEPTH, _COLUMNS = 192, 192, 192
_TRIES = 20


def peak_flops() -> float:
    """In a second, in float32: the best of the matrix kernel, which nears the hardware's limit."""
    return _measured(chosen_instruction_set())


@functools.cache
def _measured(isa: InstructionSet) -> float:
    graph = Graph()
    weights = graph.constant(np.ones((_DEPTH, _COLUMNS), np.float32))
    graph.outputs = [graph.add(MatMulFusion(), graph.input("x", (_ROWS, _DEPTH)), weights)]
    x, out = np.ones((_ROWS, _DEPTH), np.float32), np.empty((_ROWS, _COLUMNS), np.float32)
    executor, times = CpuExecutor(Program(graph)), []
    with timed_by(()):
        executor.prepare([TensorType(dtypes.FLOAT32, x.shape)])
        for _ in range(_TRIES):
            start = time.perf_counter()
            executor.run([x], [out])
            times.append(time.perf_counter() - start)
    return 2 * _ROWS * _DEPTH * _COLUMNS / min(times)
