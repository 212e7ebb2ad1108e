"""The ways in which `ohai.convert` can quantise a model."""

from __future__ import annotations

import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ohai.converter.calibration import calibrate
from ohai.converter.int8_trial import layers_to_keep
from ohai.graph import Array, Graph, Value
from ohai.passes.quantizer import quantize_dynamic, quantize_full, quantize_weights
from ohai.passes.quantizer.options import skipped_names
from ohai.support import log
from ohai.support.text import quoted

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Warn = Callable[[str], None]
Samples = Iterable[Sequence["ArrayLike"]]

_MOST_TRIED = 16
_NAMES_SHOWN = 5


class Weights(NamedTuple):
    """Store weights in 1 to 16 bits, and compute in float. `skip` names nodes to leave alone."""

    bits: int = 8
    per_channel: bool = True
    min_size: int = 0
    min_channels: int = 0
    skip: Sequence[str] = ()
    block_size: int | None = None
    max_error: float | None = None

    def apply(self, graph: Graph, warn: Warn = log.warning) -> Graph:
        return quantize_weights(graph, **self._asdict())


class Dynamic(NamedTuple):
    """Multiply matrices in int8, finding the range of each activation as the model runs."""

    min_size: int = 0
    skip: Sequence[str] = ()

    def apply(self, graph: Graph, warn: Warn = log.warning) -> Graph:
        return quantize_dynamic(graph, **self._asdict())


class Calibrated(NamedTuple):
    """Compute in int8. A sample has an array for each input, in the converted model's layout.

    `samples` may be a function of the converted model's inputs.
    """

    samples: Samples | Callable[[Sequence[Value]], Samples]
    method: str = "max_min"
    per_channel: bool = True
    io_dtype: str | tuple[str, str] = "float32"
    skip: Sequence[str] = ()

    def apply(self, graph: Graph, warn: Warn = log.warning) -> Graph:
        """Layers that spoil the results in int8 stay in float, and `warn` names them."""
        tried: list[list[Array]] = []
        samples = self.samples(graph.inputs) if callable(self.samples) else self.samples
        ranges = calibrate(graph, _keeping_some(samples, tried), self.method)
        skipped = skipped_names(graph, self.skip)

        def quantizer(network: Graph, kept: Collection[str]) -> Graph:
            return quantize_full(
                network,
                ranges,
                io_dtype=self.io_dtype,
                per_channel=self.per_channel,
                skip={*skipped, *kept},
            )

        kept = layers_to_keep(graph, tried, quantizer)
        if kept:
            more = f" and {len(kept) - _NAMES_SHOWN} more" if len(kept) > _NAMES_SHOWN else ""
            warn(
                "in int8 these nodes spoil the results on the calibration samples, so they stay in "
                f"float: {', '.join(map(quoted, kept[:_NAMES_SHOWN]))}{more}"
            )
        return quantizer(graph, kept)


def _keeping_some(samples: Samples, kept: list[list[Array]]) -> Iterator[Sequence[ArrayLike]]:
    """Passes `samples` on, and fills `kept` with a fair choice of them."""
    chance = random.Random(0)
    for count, sample in enumerate(samples):
        yield sample  # First, so that a faulty one is refused by name.
        place = count if count < _MOST_TRIED else chance.randrange(count + 1)
        if place < _MOST_TRIED:
            arrays = [sample] if isinstance(sample, np.ndarray) else sample
            kept[place : place + 1] = [list(map(np.array, arrays))]


Scheme = Weights | Dynamic | Calibrated
