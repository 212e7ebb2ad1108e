"""What the converter asks of a model in another framework's format."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import Error
from ohai.format.schema import Framework
from ohai.graph import Array, DType, Format, Quantization, Shape

# Called with the nodes done and the nodes in all.
Counter = Callable[[int, int], None]
# Gives the source's outputs for its inputs, which are named.
Runner = Callable[[dict[str, Array]], list[Array]]


class VerificationError(Error):
    """A converted model does not agree with its source, or could not be compared with it."""


class SourceInput(NamedTuple):
    """`dtype` is the source's own, and `converted_dtype` stands for it in a `.ms` model.

    `shape` has -1 for a size that varies, and is None if not even the rank is given. `grid`
    says what the integers of a quantised input stand for.
    """

    name: str
    dtype: DType
    converted_dtype: DType
    shape: Shape | None
    is_read: bool
    grid: Quantization | None = None


class SourceStep(NamedTuple):
    """A node of the main graph, with the names of its tensors."""

    name: str
    inputs: Sequence[str]
    outputs: Sequence[str]


class Source(abc.ABC):
    """A parsed model. No method changes it, so one serves any number of conversions."""

    framework: ClassVar[Framework]
    # The layout in which the format's own layers take an image.
    layout: ClassVar[Format]

    name: str
    path: str | None
    inputs: Sequence[SourceInput]
    outputs: Sequence[str]

    def files(self) -> list[str]:
        """Those that hold the model, and so must not be written."""
        return [] if self.path is None else [self.path]

    @abc.abstractmethod
    def image_layout(self, name: str, dtype: DType, shape: Shape) -> Format | None:
        """The layout of an input of four axes. None if it is no image."""

    @abc.abstractmethod
    def translate(
        self, builder: GraphBuilder, inputs: Mapping[str, Tensor], progress: Counter | None
    ) -> dict[str, Tensor]:
        """Build what the outputs need, and return the main graph's tensors by name."""

    @abc.abstractmethod
    def runner(self, shapes: Mapping[str, Shape]) -> Runner:
        """Runs the model in its own runtime, on inputs that fit `shapes`.

        A random number counts as its mean, and a quantised output as the numbers it stands for.
        """

    @abc.abstractmethod
    def noisy_runner(self, shapes: Mapping[str, Shape]) -> Runner:
        """A `runner` whose results are off by as much as correct runtimes differ."""

    @abc.abstractmethod
    def steps(self) -> list[SourceStep]: ...

    @abc.abstractmethod
    def trace(self, feeds: dict[str, Array]) -> dict[str, Array]:
        """Every result in the main graph, from the model's own runtime, for any real `feeds`."""
