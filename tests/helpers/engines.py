"""Runs graphs on the CPU's executor in hostile memory, and node by node to check the results."""

import ctypes
import mmap
import os
from typing import NamedTuple
from unittest import mock

import numpy as np

from ohai.cpu import CpuExecutor, Program
from ohai.cpu.kernels import instruction_sets
from ohai.diagnostics import Profile
from ohai.graph import TensorType
from ohai.graph.evaluation import evaluate
from ohai.normalize import normalize

NATIVE_SETS = [name for name, isa in instruction_sets().items() if isa.is_native]

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


class Engine(NamedTuple):
    isa: str
    threads: int

    def executor(self, graph):
        with mock.patch.dict(os.environ, OHAI_ISA=self.isa):
            return CpuExecutor(Program(graph), self.threads)

    def __str__(self):
        return f"{self.isa}x{self.threads}"


# Three threads divide little evenly. A set that multiplies bytes shares most kernels with the next.
ENGINES = [
    Engine(isa, threads)
    for isa in NATIVE_SETS
    for threads in ((3,) if instruction_sets()[isa].multiplies_bytes else (1, 3))
]


def types_of(arrays):
    return [TensorType(array.dtype, array.shape) for array in arrays]


def guarded(array):
    """A copy whose last byte is the last before a page that cannot be touched."""
    size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE), np.uint8)
    for start in (0, mmap.PAGESIZE + size):
        assert _libc.mprotect(memory.ctypes.data + start, mmap.PAGESIZE, 0) == 0
    end = mmap.PAGESIZE + size
    copy = memory[end - array.nbytes : end].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def poisoned(dtype, shape):
    """Guarded memory in which every float is NaN."""
    nbytes = TensorType(np.dtype(dtype), shape).nbytes
    return guarded(np.full(nbytes, 0xFF, np.uint8)).view(dtype).reshape(shape)


def run(executor, arrays, observer=None):
    """Resize and run. Touching memory outside a buffer crashes, and reading it unset gives NaN."""
    executor.set_workspace(None)
    results = executor.prepare(types_of(arrays))
    executor.set_workspace(poisoned("uint8", (executor.workspace_size,)))
    inputs = [guarded(array) for array in arrays]
    outputs = [poisoned(r.dtype, r.shape) if r.is_known else None for r in results]
    outputs = executor.run(inputs, outputs, observer)
    for given, kept in zip(inputs, arrays, strict=True):
        assert given.tobytes() == kept.tobytes(), "an input was overwritten"
    return outputs


def numpy_nodes(model, run):
    """The names of the nodes that no kernel computed while `run()` used the model."""
    profile = model.attach(Profile())
    run()
    model.detach(profile)
    assert profile.work()
    return [work.timing.name for work in profile.work() if "numpy" in work.kernels]


def all_values(graph, arrays, wide=False):
    """Each value of a normalised graph, by the references alone; with `wide`, in float64."""
    values = {value: value.data for value in graph.values() if value.data is not None}
    values.update(zip(graph.inputs, arrays, strict=True))
    for node in graph.nodes:
        inputs = [values[value] for value in node.inputs]
        if wide:
            inputs = [x.astype(np.float64) if x.dtype == np.float32 else x for x in inputs]
        values.update(zip(node.outputs, evaluate(node, inputs), strict=True))
    return values


def reference(graph, arrays, wide=False):
    values = all_values(normalize(graph), arrays, wide)
    return [values[value] for value in graph.outputs]


def assert_agree(results, expected, tolerance=2e-5, context=""):
    """The tolerance is relative to the largest finite element, or to 1, as a sum's error is."""
    for index, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        message = f"output {index} {context}"
        assert result.shape == wanted.shape, message
        if wanted.dtype.kind == "f":
            assert result.dtype == wanted.dtype or result.dtype == np.float32, message
            allowed = tolerance * float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
            with np.errstate(invalid="ignore"):
                is_close = (abs(result - wanted) <= allowed).all()
            if not is_close:  # This is slow, but it matches NaNs and explains a failure.
                np.testing.assert_allclose(result, wanted, 0, allowed, err_msg=message)
        else:
            assert result.dtype == wanted.dtype, message
            assert np.array_equal(result, wanted), message


class Recorder:
    """An observer that keeps what it is told."""

    def __init__(self):
        self.started = []
        self.finished = []
        self.values = {}

    def before(self, node, inputs):
        self.started.append(node)

    def after(self, node, inputs, outputs):
        self.finished.append(node)
        pairs = zip(node.inputs + node.outputs, [*inputs, *outputs], strict=True)
        self.values.update((value, array.copy()) for value, array in pairs)
