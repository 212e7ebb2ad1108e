"""Puts one file through all that a host would do with it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

import ohai
from ohai import limits
from ohai.cpu import machine
from ohai.cpu.kernels import instruction_sets
from ohai.graph import Array, Node
from ohai.passes.rewrites import chains
from ohai.train import Trainer
from tools.fuzz import numbers

# A build has the usual limits. A run that would be large is skipped or refused, to save time.
_MOST_RUN_BYTES = 8 << 20
_MOST_CALLS = 200
# With a cache this small, small images run in bands too.
_SMALL_CACHE_BYTES = 4 << 10

# Told of each stage as it begins: build, resize, run or export.
Announce = Callable[[str], None]


def try_model(random: Random, content: bytes, trains: bool, announce: Announce) -> None:
    """Raises what the model raises."""
    *native, reference = instruction_sets()
    os.environ["OHAI_ISA"] = random.choice([native[0]] * 10 + native * 4 + [reference])
    threads = random.choice([1] * 15 + [3])
    with _small_cache() if random.random() < 0.2 else contextlib.nullcontext():
        announce("build")
        model = Trainer(content, threads) if trains else ohai.Model(content, threads)
        if any(-1 in info.shape for info in model.inputs):
            _resize(random, model, {-1: random.choice(numbers.SIZES)}, announce)
        _run(random, model, announce)
        if isinstance(model, Trainer):
            _train(random, model, announce)
        if random.random() < 0.25 and (sizes := [n for i in model.inputs for n in i.shape]):
            change = {random.choice(sizes): random.choice((0, *numbers.SIZES))}
            _resize(random, model, change, announce)
            _run(random, model, announce)


def _resize(random: Random, model: ohai.Model, change: dict[int, int], announce: Announce) -> None:
    announce("resize")
    model.resize([[change.get(size, size) for size in info.shape] for info in model.inputs])


def _run(random: Random, model: ohai.Model, announce: Announce) -> None:
    tensors = [info.type for info in model.inputs + model.outputs]
    if model.workspace_size + sum(abs(tensor.nbytes) for tensor in tensors) > _MOST_RUN_BYTES:
        return
    inputs = [numbers.tensor(random, info.dtype, info.shape) for info in model.inputs]
    announce("run")
    with (
        _replaced(limits.tensor_bytes, "value", _MOST_RUN_BYTES),
        _replaced(limits.call_count, "value", _MOST_CALLS),
    ):
        model.run(inputs, observer=_Silent() if random.random() < 0.05 else None)


def _train(random: Random, trainer: Trainer, announce: Announce) -> None:
    if random.random() < 0.2:
        announce("build")
        trainer.set_virtual_batch(2)
    trainer.training = True
    _run(random, trainer, announce)
    trainer.training = False
    if random.random() < 0.3:
        announce("export")
        trainer.export_bytes(inference_only=random.random() < 0.7, quantize=random.random() < 0.3)


class _Silent:
    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        pass

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        pass


@contextlib.contextmanager
def _small_cache() -> Iterator[None]:
    with (
        _replaced(machine, "core_cache_bytes", lambda: _SMALL_CACHE_BYTES),
        _replaced(chains, "LEAST_RESULT_BYTES", 0),
    ):
        yield


@contextlib.contextmanager
def _replaced(owner: object, name: str, value: Any) -> Iterator[None]:
    old = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, old)
