"""Feeding arrays of any length to a model whose batch size is fixed."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ohai.errors import InputError
from ohai.graph import Array, Shape
from ohai.runtime.tensor import TensorInfo, as_input
from ohai.support.integers import divide_up
from ohai.support.text import dims, quoted
from ohai.train.draws import random_numbers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Run = Callable[[Sequence[Array]], Sequence[Array]]


def as_batch(given: ArrayLike, info: TensorInfo) -> Array:
    """One batch for an input. Dimensions of 1 may be missing or extra, as labels' often are."""
    array = as_input(given, info)
    if _squeezed(array.shape) != _squeezed(info.shape):
        raise InputError(
            f"input {quoted(info.name)} takes {dims(info.shape)}, not {dims(array.shape)}; "
            "`fit` takes any number of samples"
        )
    return array.reshape(info.shape)


class Samples:
    """An array for each of a model's inputs, with one row per sample."""

    def __init__(self, arrays: Sequence[ArrayLike], inputs: Sequence[TensorInfo]) -> None:
        sizes = {info.shape[:1] for info in inputs}
        if len(sizes) != 1 or sizes & {(), (0,)}:
            shapes = ", ".join(dims(info.shape) for info in inputs)
            raise InputError(f"the model's inputs, {shapes}, do not start with one batch size")
        self.batch_size = inputs[0].shape[0]
        self._arrays = [_as_rows(*pair) for pair in zip(arrays, inputs, strict=True)]
        self.count = len(self._arrays[0])
        if self.count == 0 or any(len(array) != self.count for array in self._arrays):
            counts = ", ".join(str(len(array)) for array in self._arrays)
            raise InputError(f"the arrays must hold equally many samples, not {counts}")

    @property
    def batch_count(self) -> int:
        return divide_up(self.count, self.batch_size)

    def batches(self, order: Array) -> Iterator[list[Array]]:
        """The last batch is filled up with the samples that came first."""
        for rows in np.resize(order, (self.batch_count, self.batch_size)):
            yield [array[rows] for array in self._arrays]


def _as_rows(given: ArrayLike, info: TensorInfo) -> Array:
    array = as_input(given, info)
    if array.ndim == 0 or _squeezed(array.shape[1:]) != _squeezed(info.shape[1:]):
        raise InputError(
            f"input {quoted(info.name)} takes samples of {dims(info.shape[1:])}, "
            f"one in each row, and was given {dims(array.shape)}"
        )
    return array.reshape(len(array), *info.shape[1:])


def _squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def run_all(run: Run, samples: Samples) -> list[Array]:
    """The outputs for all the samples, joined along their first axis."""
    results = [run(batch) for batch in samples.batches(np.arange(samples.count))]
    if samples.count == samples.batch_size:
        return list(results[0])
    joined = []
    for parts in zip(*results, strict=True):
        if parts[0].ndim == 0 or len(parts[0]) % samples.batch_size:
            raise InputError(
                f"an output of {dims(parts[0].shape)} has no rows for each sample, "
                f"so exactly {samples.batch_size} samples are needed, not {samples.count}"
            )
        rows_per_sample = len(parts[0]) // samples.batch_size
        joined.append(np.concatenate(parts)[: samples.count * rows_per_sample])
    return joined


def run_epochs(
    step: Callable[[Sequence[Array]], float],
    samples: Samples,
    epochs: int,
    shuffle: bool,
    seed: int | None,
    progress: bool | None,
) -> list[float]:
    """Each epoch's mean loss."""
    random = random_numbers(seed)
    means = []
    with _progress_bar(epochs * samples.batch_count, progress) as advance:
        for epoch in range(1, epochs + 1):
            order = random.permutation(samples.count) if shuffle else np.arange(samples.count)
            total = 0.0
            for done, batch in enumerate(samples.batches(order), 1):
                total += step(batch)
                advance(f"epoch {epoch}/{epochs}  loss {total / done:.4f}")
            means.append(total / samples.batch_count)
    return means


@contextlib.contextmanager
def _progress_bar(steps: int, shown: bool | None) -> Iterator[Callable[[str], None]]:
    from rich.console import Console  # Slow to import, and a C host never needs it.
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(
        console=console, disable=not (console.is_terminal if shown is None else shown)
    ) as bar:
        task = bar.add_task("", total=steps)
        yield lambda description: bar.update(task, advance=1, description=description)
