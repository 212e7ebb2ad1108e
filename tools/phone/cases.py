"""The models of a campaign, each with inputs that ohai runs it on."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from helpers.random_onnx import random_net, run

import ohai
from ohai.converter.quantization import Calibrated, Dynamic, Weights
from ohai.format.reader import read_model
from ohai.graph import Array, TensorType
from ohai.shapes.survey import input_types
from tools.phone.layers import LAYERS
from tools.phone.runtime import TOLERANCE, Sample

_OTHER_SHAPES = 2
_ENCODED_SHARE = 0.3
# A rounding that goes the other way moves an activation by a whole step.
_INT8_TOLERANCE = 0.1
_ROUNDINGS = ("DynamicQuant", "QuantDTypeCast", "Round")


class Case(NamedTuple):
    content: bytes
    samples: list[Sample]

    @property
    def tolerance(self) -> float:
        nodes = read_model(self.content).graph.nodes
        rounds = any(node.op.primitive in _ROUNDINGS for node in nodes)
        return _INT8_TOLERANCE if rounds else TOLERANCE


def random_case(seed: int) -> Case:
    """Some of its axes are dynamic, and its later samples have other sizes on any axis."""
    rng = np.random.default_rng(seed)
    source, first = random_net(rng, int(rng.integers(1, 6)), LAYERS)
    is_open = rng.random(first.ndim) < rng.choice([0, 0, 0.5, 1])
    is_moved = first.ndim == 4 and rng.random() < 0.5
    first_sample = [first.transpose(0, 2, 3, 1) if is_moved else first]
    schemes = Weights(), Dynamic(), Calibrated([first_sample])
    encodings: list[dict[str, Any]] = [{"fp16": True}, *({"quantize": each} for each in schemes)]
    content = ohai.convert(
        source,
        input_format="NHWC" if is_moved else "NCHW",
        input_shapes={"x": np.where(is_open, -1, first.shape).tolist()},
        warn=lambda _: None,
        **(encodings[rng.integers(len(encodings))] if rng.random() < _ENCODED_SHARE else {}),
    ).to_bytes()
    model, inputs = ohai.Model(content, threads=1), []
    for _ in range(_OTHER_SHAPES):
        shape = np.where(rng.random(first.ndim) < 0.4, rng.integers(1, 12, first.ndim), first.shape)
        if run(source, x := rng.standard_normal(shape, np.float32)) is not None:
            inputs.append(x)
    others = ([x.transpose(0, 2, 3, 1) if is_moved else x] for x in inputs)
    return Case(content, [first_sample, *(each for each in others if _accepts(model, each))])


def file_case(path: Path) -> Case:
    """A `.ms` file, or one to convert. Its inputs are made up, unless a `.npz` lies beside it."""
    if path.suffix == ".ms":
        content = path.read_bytes()
    else:
        content = ohai.convert(path, warn=lambda _: None).to_bytes()
    graph = read_model(content).graph
    if (stored := path.with_suffix(".npz")).exists():
        arrays = np.load(stored)
        return Case(
            content, [[arrays[v.name].astype(v.type.dtype) for v in graph.inputs if v.type]]
        )
    rng, types = np.random.default_rng(0), input_types(graph)
    return Case(content, [[_made_up(rng, given) for given in types] for _ in range(2)])


def _made_up(rng: np.random.Generator, given: TensorType) -> Array:
    """Wide integers may be indices, masks or lengths, and 1 suits them all."""
    if given.dtype.itemsize == 1 and given.dtype.kind in "iu":
        return rng.integers(0, 100, given.shape).astype(given.dtype)
    if given.dtype.kind != "f":
        return np.ones(given.shape, given.dtype)
    return rng.random(given.shape).astype(given.dtype)


def _accepts(model: ohai.Model, sample: Sample) -> bool:
    try:
        model.predict(*sample)
    except ohai.Error:
        return False
    return True
