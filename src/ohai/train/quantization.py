"""Int8 exports, by the converter's quantiser."""

from __future__ import annotations

import random
from collections.abc import Sequence

import numpy as np

from ohai.converter.int8_trial import QuantizationError
from ohai.converter.quantization import Calibrated
from ohai.graph import Array, Graph, QuantType, Value
from ohai.passes.quantizer import quantize_dynamic, quantize_weights
from ohai.support import log

_MOST_BATCHES = 64
_MOST_BYTES = 32 << 20


class SeenBatches:
    """A fair sample of the batches that a trainer was given, for calibration."""

    def __init__(self) -> None:
        self.kept: list[list[Array]] = []
        self._count = 0
        self._random = random.Random(0)

    def offer(self, batch: Sequence[Array]) -> None:
        size = sum(array.nbytes for array in batch)
        room = max(1, min(_MOST_BATCHES, _MOST_BYTES // max(size, 1)))
        self._count += 1
        is_full = len(self.kept) >= room
        if (is_full and self._random.randrange(self._count) >= room) or not _is_telling(batch):
            return
        while len(self.kept) >= room:
            del self.kept[self._random.randrange(len(self.kept))]
        self.kept.append([np.array(array) for array in batch])


def _is_telling(batch: Sequence[Array]) -> bool:
    """Inputs that were never filled, or that hold NaN, would spoil every range."""
    floats = (array for array in batch if array.dtype.kind == "f")
    return any(array.any() for array in batch) and not any(np.isnan(x).any() for x in floats)


def with_int8_arithmetic(network: Graph, samples: Sequence[Sequence[Array]]) -> Graph:
    """In the layers that bear it, which may be none: on a phone such an export never fails."""
    if not samples:
        return quantize_dynamic(network)
    try:
        return Calibrated(samples).apply(network)
    except QuantizationError:
        log.warning("int8 arithmetic spoils this network's results, so only its weights are int8")
        return network


def step_with_int8_weights(whole: Graph, network: Graph) -> Graph:
    """`network`, a part of `whole`, decides what a weight is and where its channels are.

    The optimiser's state stays float: a second moment that became 0 would blow its weight up.
    """
    result, quantized = whole.shallow_copy(), quantize_weights(network)
    twins: dict[Value, Value] = {}
    for node in (node for node in quantized.nodes if node.quant_type == QuantType.WEIGHT):
        original = whole.producer(node.outputs[0])
        assert original is not None
        result.insert(original.replace(quant_type=QuantType.WEIGHT))
        twins.update(zip(original.inputs, node.inputs, strict=True))
    result.substitute(twins)
    return result
