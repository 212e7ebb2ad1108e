"""Measures the range of each float tensor on sample inputs, for full int8 quantisation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ohai.errors import ConfigError, Error, InputError
from ohai.graph import Array, Graph, Node, Value, dtypes
from ohai.ops.arithmetic import AddFusion
from ohai.ops.joining import Concat
from ohai.ops.layout import Transpose
from ohai.ops.reshaping import Flatten, Reshape, Squeeze, Unsqueeze
from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, TopKFusion
from ohai.ops.softmax import LogSoftmax, Softmax
from ohai.runtime.model import Model
from ohai.runtime.tensor import as_input
from ohai.support.text import quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Range = tuple[float, float]

METHODS = ("max_min", "kl", "removal_outlier")
_BINS = 2048
_OUTLIER_SHARE = 1e-4
# Cuts are tried this many bins apart: a finer search moves the scale by under 0.4% of the range.
_KL_STRIDE = 8
_RANKINGS = (ArgMaxFusion, ArgMinFusion, LogSoftmax, Softmax, TopKFusion)
# They hand scores on, moved or shifted.
_RELAYS = (AddFusion, Concat, Flatten, Reshape, Squeeze, Transpose, Unsqueeze)


def calibrate(
    graph: Graph, samples: Iterable[Sequence[ArrayLike]], method: str = "max_min"
) -> dict[Value, Range]:
    """The range to give each float32 tensor. A sample is one array for each of the model's inputs.

    `max_min` keeps every value seen. `removal_outlier` drops the largest 0.01% of magnitudes, and
    `kl` clips no more than that, where the int8 histogram stays closest to the float one. Neither
    clips scores whose largest is what counts. A tensor that is ever infinite or NaN gets no range.
    """
    method = method.strip().lower()
    if method not in METHODS:
        raise ConfigError(f"{quoted(method)} is not a calibration method: {', '.join(METHODS)}")
    model = Model(graph)
    if method != "max_min":
        samples = list(samples)  # They run twice.
    ranges = _extremes(model, samples)
    if method == "max_min":
        return ranges

    scores = _scores(graph)
    clipped = {value: extremes for value, extremes in ranges.items() if value not in scores}
    for value, counts in _histograms(model, samples, clipped).items():
        low, high = ranges[value]
        if counts.any():
            levels = 128 if low < 0 < high else 256
            kept = _closest_cut(counts, levels) if method == "kl" else _cut_outliers(counts)
            bound = max(-low, high) * kept / _BINS
            ranges[value] = (min(max(low, -bound), bound), max(min(high, bound), -bound))
    return ranges


def _scores(graph: Graph) -> set[Value]:
    """What the caller or a ranking reads. Among thousands of classes, the winner is an outlier."""
    scores = set(graph.outputs)
    for node in reversed(graph.nodes):
        if isinstance(node.op, _RANKINGS) or (
            isinstance(node.op, _RELAYS) and not scores.isdisjoint(node.outputs)
        ):
            scores.update(node.inputs)
    return scores


def _extremes(model: Model, samples: Iterable[Sequence[ArrayLike]]) -> dict[Value, Range]:
    found: dict[Value, Range] = {}

    def record(value: Value, data: Array) -> None:
        low, high = found.get(value, (np.inf, -np.inf))
        found[value] = (float(data.min(initial=low)), float(data.max(initial=high)))

    _observe(model, samples, record)
    return {value: extremes for value, extremes in found.items() if np.isfinite(extremes).all()}


def _histograms(
    model: Model, samples: Iterable[Sequence[ArrayLike]], ranges: dict[Value, Range]
) -> dict[Value, Array]:
    """Of magnitudes. Zeros are left out: every grid holds them, and after ReLU they dominate."""
    counts = {value: np.zeros(_BINS, np.int64) for value in ranges}

    def record(value: Value, data: Array) -> None:
        if value in ranges and (largest := max(map(abs, ranges[value]))):
            bins = np.minimum(np.abs(data[data != 0]) / largest * _BINS, _BINS - 1)
            counts[value] += np.bincount(bins.astype(np.intp), minlength=_BINS)

    _observe(model, samples, record)
    return counts


def _cut_outliers(counts: Array) -> int:
    return int(np.searchsorted(np.cumsum(counts), (1 - _OUTLIER_SHARE) * counts.sum())) + 1


def _closest_cut(counts: Array, levels: int) -> int:
    """The number of bins to keep for the least Kullback-Leibler divergence; most on a tie.

    The divergence counts values and not their sizes, and a flat background makes spikes that only
    a fine grid resolves. So on its own it would cut off the signal, and it may drop only outliers.
    """
    cuts = range(_BINS, max(levels, _cut_outliers(counts)) - 1, -_KL_STRIDE)
    return min(cuts, key=lambda cut: _divergence(counts, cut, levels))


def _divergence(counts: Array, cut: int, levels: int) -> float:
    """Between the histogram clipped at `cut` and what is below `cut`, merged into `levels`."""
    clipped = counts[:cut].astype(np.float64)
    clipped[-1] += counts[cut:].sum()
    used = clipped > 0
    level = (np.arange(cut) * levels // cut)[used]
    merged = np.bincount(level, counts[:cut][used])[level] / np.bincount(level)[level]
    # Both are shares of all the values, so that what is clipped always counts as lost.
    p, q = clipped[used] / counts.sum(), np.maximum(merged, 0.5) / counts.sum()
    return float(np.sum(p * np.log(p / q)))


class _Recorder:
    def __init__(self, record: Callable[[Value, Array], None]) -> None:
        self._record = record

    def see(self, values: Sequence[Value], arrays: Sequence[object]) -> None:
        for value, data in zip(values, arrays, strict=True):
            if isinstance(data, np.ndarray) and data.dtype == dtypes.FLOAT32:
                self._record(value, data)

    def before(self, node: Node, inputs: Sequence[Array]) -> None:
        """A node's inputs were seen when they were made."""

    def after(self, node: Node, inputs: Sequence[Array], outputs: Sequence[Array]) -> None:
        self.see(node.outputs, outputs)


def _observe(
    model: Model, samples: Iterable[Sequence[ArrayLike]], record: Callable[[Value, Array], None]
) -> None:
    recorder = _Recorder(record)
    number = 0
    for number, sample in enumerate(samples, 1):
        try:
            inputs = _checked_inputs(model, sample)
            model.resize([array.shape for array in inputs])
            recorder.see(model.graph.inputs, inputs)
            model.run(inputs, observer=recorder)
        except Error as error:
            raise error.at(f"calibration sample {number}") from None
    if not number:
        raise InputError("calibration needs at least one sample")


def _checked_inputs(model: Model, sample: Sequence[ArrayLike]) -> list[Array]:
    arrays = [sample] if isinstance(sample, np.ndarray) else sample
    if len(arrays) != len(model.inputs):
        raise InputError(f"it has {len(arrays)} arrays, and the model takes {len(model.inputs)}")
    inputs = [as_input(array, info) for array, info in zip(arrays, model.inputs, strict=True)]
    for array, info in zip(inputs, model.inputs, strict=True):
        if array.dtype.kind == "f" and np.isnan(array).any():
            raise InputError(f"input {quoted(info.name)} holds NaN")
    return inputs
