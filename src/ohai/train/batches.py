"""Cutting a caller's arrays into batches."""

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
    """One batch for an input, of its rank but of any sizes."""
    array = as_input(given, info)
    return array.reshape(_of_rank(array.shape, info.shape, info))


def _of_rank(shape: Shape, declared: Shape, info: TensorInfo) -> Shape:
    """Dimensions of 1 may be missing or extra, as labels' often are."""
    if len(shape) == len(declared):
        return shape
    longer = tuple(size for size in shape if size != 1)
    if longer == tuple(size for size in declared if size != 1):
        return declared
    extra, missing = shape[len(declared) :], declared[len(shape) :]
    if set(extra + missing) == {1}:
        return shape[: len(declared)] + missing
    raise InputError(
        f"input {quoted(info.name)} is {dims(info.shape)}, and cannot take {dims(shape)} "
        f"in the place of {dims(declared)}"
    )


class Samples:
    """An array for each of a model's inputs, with one row per sample."""

    def __init__(
        self,
        arrays: Sequence[ArrayLike],
        inputs: Sequence[TensorInfo],
        batch_size: int | None = None,
    ) -> None:
        sizes = {info.shape[:1] for info in inputs}
        if len(sizes) != 1 or sizes & {(), (0,), (-1,) if batch_size is None else ()}:
            shapes = ", ".join(dims(info.shape) for info in inputs)
            raise InputError(f"the model's inputs, {shapes}, do not start with one batch size")
        self.batch_size = inputs[0].shape[0] if batch_size is None else batch_size
        if self.batch_size < 1:
            raise InputError(f"the batch size must be at least 1, not {batch_size}")
        self._arrays = [_as_rows(*pair) for pair in zip(arrays, inputs, strict=True)]
        self.count = len(self._arrays[0])
        if self.count == 0 or any(len(array) != self.count for array in self._arrays):
            counts = ", ".join(str(len(array)) for array in self._arrays)
            raise InputError(f"the arrays must hold equally many samples, not {counts}")

    @property
    def batch_count(self) -> int:
        return divide_up(self.count, self.batch_size)

    def shapes(self, rows: int) -> list[Shape]:
        return [(rows, *array.shape[1:]) for array in self._arrays]

    def batches(self, order: Array, fill: bool) -> Iterator[list[Array]]:
        """With `fill`, the samples that came first fill the last batch up."""
        if fill:
            order = np.resize(order, self.batch_count * self.batch_size)
        for start in range(0, len(order), self.batch_size):
            yield [array[order[start : start + self.batch_size]] for array in self._arrays]


def _as_rows(given: ArrayLike, info: TensorInfo) -> Array:
    array = as_input(given, info)
    if array.ndim == 0:
        raise InputError(f"input {quoted(info.name)} takes a sample in each row, not one number")
    return array.reshape(len(array), *_of_rank(array.shape[1:], info.shape[1:], info))


def run_all(run: Run, samples: Samples) -> list[Array]:
    """The outputs for all the samples, joined along their first axis."""
    results = [run(batch) for batch in samples.batches(np.arange(samples.count), fill=True)]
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
    fill: bool,
) -> list[float]:
    """Each epoch's mean loss."""
    random = random_numbers(seed)
    means = []
    with _progress_bar(epochs * samples.batch_count, progress) as advance:
        for epoch in range(1, epochs + 1):
            order = random.permutation(samples.count) if shuffle else np.arange(samples.count)
            total, seen = 0.0, 0
            for batch in samples.batches(order, fill):
                total, seen = total + step(batch) * len(batch[0]), seen + len(batch[0])
                advance(f"epoch {epoch}/{epochs}  loss {total / seen:.4f}")
            means.append(total / seen)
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
