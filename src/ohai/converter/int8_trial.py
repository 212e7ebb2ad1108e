"""Tries a calibrated model on its own samples, and finds the layers that must stay in float."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable, Collection, Sequence

import numpy as np

from ohai.converter import deviation
from ohai.errors import Error, RunError, ShapeError
from ohai.graph import Array, Graph, QuantType, Value
from ohai.ops.convolution import Conv2DFusion
from ohai.ops.detection import NonMaxSuppression
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.selection import ArgMaxFusion, ArgMinFusion, TopKFusion, Unique, Where
from ohai.runtime.model import Model
from ohai.support.text import quoted

# Gives a graph in int8, but for the named nodes.
Quantizer = Callable[[Graph, Collection[str]], Graph]

# An output's error is the norm of its difference, as a share of its own norm.
_GOOD_ERROR, _WORST_ERROR = 0.2, 0.3
_WEIGHTED = (Conv2DFusion, FullConnection, MatMulFusion)
_CHOICES = (ArgMaxFusion, ArgMinFusion, NonMaxSuppression, TopKFusion, Unique)
# They bound the time of the search.
_MOST_GROUPS, _RANKING_SAMPLES = 64, 4


class QuantizationError(Error):
    """A model does not survive in int8."""


def layers_to_keep(
    graph: Graph, samples: Sequence[Sequence[Array]], quantizer: Quantizer
) -> list[str]:
    """The nodes that must stay in float, the most harmful first."""
    trial = _Trial(graph, samples, quantizer)
    if trial.error(()) <= _GOOD_ERROR:
        return []
    groups = _groups(quantizer(trial.graph, ()))
    everything = {name for group in groups for name in group}
    groups.sort(key=lambda group: -trial.error(everything - set(group), _RANKING_SAMPLES))

    def worst(count: int) -> list[str]:
        return [name for group in groups[:count] for name in group]

    # One group is always left, or the result would be no int8 model.
    counts = range(max(len(groups) - 1, 0))
    count = bisect.bisect(counts, False, key=lambda n: trial.error(worst(n)) <= _GOOD_ERROR)
    name, error = trial.worst_output(worst(count))
    if error > _WORST_ERROR:
        kept = f", even with all but {len(groups[-1])} of its nodes in float" if count else ""
        raise QuantizationError(
            f"in int8, {quoted(name)} is off by {error:.0%} on the calibration samples{kept}; "
            "quantise only the weights, or use float16"
        )
    return worst(count)


class _Trial:
    def __init__(self, graph: Graph, samples: Sequence[Sequence[Array]], quantizer: Quantizer):
        self.graph = graph.shallow_copy()
        self.graph.outputs = _before_choices(graph)
        self._samples = samples
        self._quantizer = quantizer
        self._expected = _results(self.graph, samples)

    def error(self, kept: Collection[str], count: int | None = None) -> float:
        return self.worst_output(kept, count)[1]

    def worst_output(self, kept: Collection[str], count: int | None = None) -> tuple[str, float]:
        try:
            results = _results(self._quantizer(self.graph, kept), self._samples[:count])
        except (RunError, ShapeError):  # What int8 spoiled was an index or a size.
            return self.graph.outputs[0].name, math.inf
        by_output = zip(self.graph.outputs, results, self._expected, strict=True)
        errors = [(value.name, _error(got, expected)) for value, got, expected in by_output]
        return max(errors, key=lambda pair: pair[1])


def _before_choices(graph: Graph) -> list[Value]:
    """The outputs, or else the scores that they were chosen by: near ties may fall either way."""
    chosen: set[Value] = set()
    scores = []
    for node in graph.ancestors(graph.outputs):
        finds_indices = isinstance(node.op, Where) and len(node.inputs) == 1
        if isinstance(node.op, _CHOICES) or finds_indices or not chosen.isdisjoint(node.inputs):
            chosen.update(node.outputs)
            scores += [v for v in node.inputs if graph.producer(v) and _is_real(v)]
    steady = dict.fromkeys(v for v in (*graph.outputs, *scores) if v not in chosen)
    return list(steady) or graph.outputs


def _is_real(value: Value) -> bool:
    return value.type is not None and value.type.dtype.kind == "f"


def _results(graph: Graph, samples: Sequence[Sequence[Array]]) -> list[list[Array]]:
    """Of each output, for each sample, as real numbers."""
    model = Model(graph)
    rows = (
        model.predict(*map(deviation.as_model_input, sample, graph.inputs)) for sample in samples
    )
    real = (list(map(deviation.as_real, row, graph.outputs)) for row in rows)
    return list(map(list, zip(*real, strict=True)))


def _error(results: Sequence[Array], expected: Sequence[Array]) -> float:
    pairs = list(zip(results, expected, strict=False))
    if any(got.shape != wanted.shape for got, wanted in pairs):
        return math.inf
    got, wanted = (np.concatenate([x.ravel() for x in side]) for side in zip(*pairs, strict=True))
    return deviation.overall_error(got, wanted)


def _groups(quantized: Graph) -> list[list[str]]:
    """Each layer that runs in int8, with the light nodes that follow it there."""
    layers: list[list[str]] = []
    for node in quantized.nodes:
        if node.quant_type == QuantType.ALL:
            if isinstance(node.op, _WEIGHTED) or not layers:
                layers.append([])
            layers[-1].append(node.name)
    size = math.ceil(len(layers) / _MOST_GROUPS) or 1
    starts = range(0, len(layers), size)
    return [[name for layer in layers[at : at + size] for name in layer] for at in starts]
