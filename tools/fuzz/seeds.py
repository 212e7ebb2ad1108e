"""The valid models that mutants are made from."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from ohai.format.schema import IDENTIFIER, Record
from ohai.format.writer import save_model
from ohai.graph import Graph, Value
from ohai.ops.attributes import ActivationType, PadMode, ResizeMethod
from ohai.ops.registry import create
from ohai.passes.quantizer.weights import quantize_dynamic, quantize_weights, to_float16
from ohai.train import make_trainable
from tools.fuzz import mutations, records

# A larger seed costs more for each mutant, and so is drawn less often.
_SMALL_BYTES = 2000
_RAW_SHARE = 0.12


class Seed:
    def __init__(self, path: Path) -> None:
        self.path = path

    @functools.cached_property
    def content(self) -> bytes:
        return self.path.read_bytes()

    @functools.cached_property
    def root(self) -> Record:
        return records.decode(self.content)

    @functools.cached_property
    def trains(self) -> bool:
        return any("Gradients" in node["name"] for node in self.root["nodes"])

    def mutant(self, random: Random) -> bytes:
        if random.random() < _RAW_SHARE:
            return mutations.spoil_bytes(random, self.content)
        return mutations.mutate(random, self.root)


class Seeds:
    """Every `.ms` file under some folders, unless it is encrypted."""

    def __init__(self, folders: Sequence[Path]) -> None:
        paths = [path for folder in folders for path in sorted(folder.rglob("*.ms"))]
        paths = [path for path in paths if path.read_bytes()[4:8] == IDENTIFIER]
        self._seeds = list(map(Seed, paths))
        weights = (min(1, _SMALL_BYTES / path.stat().st_size) ** 0.7 for path in paths)
        self._bounds = list(itertools.accumulate(weights))

    def draw(self, random: Random) -> Seed:
        return random.choices(self._seeds, cum_weights=self._bounds)[0]


def write_own(folder: Path) -> None:
    """Small networks that reach the main kernels, in each way that ohai stores weights."""
    folder.mkdir(parents=True, exist_ok=True)
    for make in (_images, _upscaler, _tokens, _classifier):
        graph, name = make(), make.__name__.lstrip("_")
        save_model(graph, folder / f"{name}.ms")
        save_model(to_float16(graph), folder / f"{name}_half.ms")
        save_model(quantize_weights(graph, bits=5), folder / f"{name}_packed.ms")
        save_model(quantize_dynamic(graph), folder / f"{name}_dynamic.ms")
    make_trainable(_classifier(), folder / "trainable.ms", batch_size=2)


class _Sketch(Graph):
    def then(self, primitive: str, *inputs: Value, **attributes: object) -> Value:
        self.outputs = [self.add(create(primitive, attributes), *inputs)]
        return self.outputs[0]

    def weights(self, *shape: int) -> Value:
        values = np.random.default_rng(len(self.nodes)).normal(size=shape)
        return self.constant(values, "float32", f"weights{len(self.nodes)}_{len(shape)}")

    def ints(self, *values: Any) -> Value:
        return self.constant(values, "int32")


def _images() -> Graph:
    g = _Sketch()
    x = g.input("x", (1, 9, 7, 4))
    y = g.then("Conv2DFusion", x, g.weights(8, 3, 3, 4), g.weights(8), pad_mode=PadMode.SAME)
    y = g.then("Conv2DFusion", y, g.weights(8, 3, 3, 1), group=8, pad_list=(1, 1, 1, 1))
    y = g.then("Concat", x, g.then("Activation", y, activation_type=ActivationType.RELU), axis=3)
    y = g.then("MaxPoolFusion", y, kernel_size=(2, 2), strides=(2, 2))
    g.then("ReduceFusion", y, g.ints(1, 2))
    return g


def _upscaler() -> Graph:
    g = _Sketch()
    y = g.then("PadFusion", g.input("x", (1, 5, 6, 4)), g.ints((0, 0), (1, 2), (2, 1), (0, 0)))
    y = g.then("Conv2dTransposeFusion", y, g.weights(4, 3, 3, 5), stride=(2, 2))
    y = g.then("Resize", y, g.ints(11, 13), method=ResizeMethod.LINEAR)
    g.then("Transpose", y, g.ints(0, 3, 1, 2))
    return g


def _tokens() -> Graph:
    g = _Sketch()
    x = g.then("Gather", g.weights(7, 8), g.input("tokens", (-1, 5), "int32"), g.ints(0))
    scores = g.then("Softmax", g.then("MatMulFusion", x, x, transpose_b=True), axis=(-1,))
    y = g.then("MatMulFusion", g.then("MatMulFusion", scores, x), g.weights(8, 8), g.weights(8))
    y = g.then("AddFusion", x, y)
    axes = {"begin_norm_axis": -1, "begin_params_axis": -1}
    g.then("LayerNormFusion", y, g.weights(8), g.weights(8), **axes)
    return g


def _classifier() -> Graph:
    g = _Sketch()
    y = g.then("Conv2DFusion", g.input("x", (2, 4, 4, 3)), g.weights(5, 3, 3, 3))
    y = g.then("Flatten", g.then("AvgPoolFusion", y, kernel_size=(2, 2)))
    g.then("MatMulFusion", y, g.weights(5, 3), g.weights(3))
    return g
