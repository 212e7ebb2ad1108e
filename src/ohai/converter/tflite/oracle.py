"""Runs a source in LiteRT: in a child process, because a bad file or input can crash it."""

from __future__ import annotations

import io
import itertools
import pickle
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ohai.converter.source import VerificationError
from ohai.converter.tflite.reading import StoredModel
from ohai.converter.tflite.tensors import StoredTensor
from ohai.errors import UnsupportedError
from ohai.graph import Array
from ohai.ops.quantization import quantize, saturate
from ohai.support.text import printable

_CHILD = Path(__file__).with_name("litert_child.py")
# Runtimes sum in different orders, and then differ by some float32 roundings.
_RELATIVE_NOISE = 2.0**-19
# This share of a quantised tensor's elements is rounded the other way.
_FLIPPED = 0.25


class Oracle:
    def __init__(self, content: bytes, model: StoredModel) -> None:
        self._content = content
        self._main = model.subgraphs[0]
        self._noisy_runs = itertools.count()

    def run(self, feeds: dict[str, Array]) -> list[Array]:
        return self._ask(feeds, self._main.outputs)

    def run_noisily(self, feeds: dict[str, Array]) -> list[Array]:
        """In turn on LiteRT's other kernels, which have no custom operators, and on near inputs."""
        number = next(self._noisy_runs)
        random, main = np.random.default_rng(number), self._main
        is_exact = number % 2 == 0 and not any(node.is_custom for node in main.nodes)
        if not is_exact:
            feeds = {t.name: self._near(t, feeds[t.name], random) for t in main.inputs}
        results = self._ask(feeds, main.outputs, exact=is_exact)
        pairs = zip(results, map(self._step, main.outputs), strict=True)
        return [x + step * _flips(x, random) if step else x for x, step in pairs]

    def trace(self, feeds: dict[str, Array]) -> dict[str, Array]:
        stored = {
            t.name: quantize(feeds[t.name], t.grid, t.dtype) if t.grid else feeds[t.name]
            for t in self._main.inputs
        }
        results = [tensor for node in self._main.nodes for tensor in node.outputs]
        wanted = list(dict.fromkeys([*self._main.inputs, *results, *self._main.outputs]))
        arrays = self._ask(stored, wanted, keep_all=True)
        return {tensor.name: array for tensor, array in zip(wanted, arrays, strict=True)}

    def _step(self, tensor: StoredTensor) -> float:
        """Of the grid that a tensor is on, though it may be a float. 0 if there is none."""
        near = [tensor]
        for node in self._main.nodes:
            if node.kind == "DEQUANTIZE" and tensor in node.outputs:
                near += filter(None, node.inputs)
            elif node.kind == "QUANTIZE" and tensor in node.inputs:
                near += node.outputs
        return max((float(each.grid.scale.max()) for each in near if each.grid), default=0)

    def _near(self, tensor: StoredTensor, x: Array, random: np.random.Generator) -> Array:
        if tensor.grid:
            return saturate(np.asarray(x + _flips(x, random)), x.dtype)
        if x.dtype.kind != "f":
            return x
        noise = x * random.uniform(-_RELATIVE_NOISE, _RELATIVE_NOISE, x.shape)
        return np.asarray(x + noise + self._step(tensor) * _flips(x, random), x.dtype)

    def _ask(
        self, feeds: dict[str, Array], wanted: Sequence[StoredTensor], **options: bool
    ) -> list[Array]:
        """The real numbers that the `wanted` tensors hold. `options` are the child's."""
        if find_spec("ai_edge_litert") is None:
            raise UnsupportedError("this needs LiteRT: pip install ai-edge-litert")
        inputs = [np.asarray(feeds[t.name], t.dtype, order="C") for t in self._main.inputs]
        indices = {tensor: index for index, tensor in enumerate(self._main.tensors)}
        request = pickle.dumps((self._content, inputs, [indices[t] for t in wanted], options))
        child = subprocess.run([sys.executable, _CHILD], input=request, capture_output=True)
        if child.returncode < 0:
            raise VerificationError(f"the source crashes LiteRT, with signal {-child.returncode}")
        if child.returncode:
            reason = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise VerificationError(f"the source does not run: {printable(reason)}")
        arrays = np.load(io.BytesIO(child.stdout)).values()
        return [t.grid.dequantize(x) if t.grid else x for t, x in zip(wanted, arrays, strict=True)]


def _flips(like: Array, random: np.random.Generator) -> Array:
    """Mostly 0, and else 1 or -1. At least one is not 0, however few there are."""
    steps = random.choice([-1.0, 0.0, 1.0], like.size, p=[_FLIPPED / 2, 1 - _FLIPPED, _FLIPPED / 2])
    steps[:1] = 1
    return steps.reshape(like.shape)
