"""The ways in which `ohai.convert` can quantise a model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ohai.converter.calibration import calibrate
from ohai.graph import Graph
from ohai.passes.quantizer import quantize_dynamic, quantize_full, quantize_weights

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class Weights(NamedTuple):
    """Store weights in 1 to 16 bits, and compute in float. `skip` names nodes to leave alone."""

    bits: int = 8
    per_channel: bool = True
    min_size: int = 0
    min_channels: int = 0
    skip: Sequence[str] = ()

    def apply(self, graph: Graph) -> Graph:
        return quantize_weights(graph, **self._asdict())


class Dynamic(NamedTuple):
    """Multiply matrices in int8, finding the range of each activation as the model runs."""

    min_size: int = 0
    skip: Sequence[str] = ()

    def apply(self, graph: Graph) -> Graph:
        return quantize_dynamic(graph, **self._asdict())


class Calibrated(NamedTuple):
    """Compute in int8. A sample has an array for each input, in the converted model's layout."""

    samples: Iterable[Sequence[ArrayLike]]
    method: str = "max_min"
    per_channel: bool = True
    io_dtype: str = "float32"
    skip: Sequence[str] = ()

    def apply(self, graph: Graph) -> Graph:
        ranges = calibrate(graph, self.samples, self.method)
        return quantize_full(
            graph, ranges, io_dtype=self.io_dtype, per_channel=self.per_channel, skip=self.skip
        )


Scheme = Weights | Dynamic | Calibrated
