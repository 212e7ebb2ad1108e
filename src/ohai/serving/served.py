"""A model in a manager, with the shapes that requests may have."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ohai.errors import Error, InputError
from ohai.graph import Array, Shape
from ohai.runtime.model import Model
from ohai.runtime.tensor import TensorInfo, as_input, in_order, resized_types
from ohai.support.text import dims

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# As `Model.resize` takes them.
Shapes = Sequence[Iterable[int]] | Mapping[str, Iterable[int]]


class Description(NamedTuple):
    """`inputs` and `outputs` have the current shapes, which are those of the latest request.

    Each of `allowed_shapes` has a shape for each input. If there are none, any shapes will do.
    """

    inputs: list[TensorInfo]
    outputs: list[TensorInfo]
    allowed_shapes: list[tuple[Shape, ...]]
    priority: int


class Served:
    def __init__(self, model: Model, batch_sizes: Iterable[int], shapes: Iterable[Shapes]) -> None:
        self.model = model
        self._inputs = model.inputs
        sets = [*shapes, *(_with_batch(self._inputs, size) for size in batch_sizes)]
        self.allowed = list(dict.fromkeys(map(self._all_shapes, sets)))
        for each in reversed(self.allowed):  # The first is left as the current one.
            try:
                if list(each) != [info.shape for info in model.inputs]:
                    model.resize(each)
                model.require_known_shapes()
            except Error as error:
                raise error.at(f"the shapes {_spell(each)}") from None
            model.keep_plan()

    def inputs_from(
        self, arrays: Sequence[ArrayLike], named: Mapping[str, ArrayLike]
    ) -> list[Array]:
        """The arrays in order and of the inputs' types, if their shapes are allowed."""
        inputs = list(map(as_input, in_order(self._inputs, arrays, named), self._inputs))
        shapes = tuple(array.shape for array in inputs)
        if self.allowed and shapes not in self.allowed:
            declared = " or ".join(map(_spell, self.allowed))
            raise InputError(
                f"the shapes are {_spell(shapes)}; the model was loaded for {declared}"
            )
        return inputs

    def run(self, inputs: Sequence[Array]) -> tuple[list[Array], list[TensorInfo]]:
        """The results, and what they are. Another thread may have resized the model since."""
        results = self.model.predict(*self.inputs_from(inputs, {}))
        pairs = zip(self.model.outputs, results, strict=True)
        return results, [info._replace(dtype=y.dtype, shape=y.shape) for info, y in pairs]

    def _all_shapes(self, given: Shapes) -> tuple[Shape, ...]:
        return tuple(resized.shape for resized in resized_types(self._inputs, given))

    def check_feeds(self, target: Served) -> None:
        """Shapes are checked as each request arrives, because requests choose them."""
        given, wanted = self.model.outputs, target.model.inputs
        if len(given) != len(wanted):
            raise InputError(f"{len(given)} outputs cannot feed {len(wanted)} inputs")
        for output, info in zip(given, wanted, strict=True):
            as_input(np.zeros(1, output.dtype), info)


def _with_batch(inputs: Sequence[TensorInfo], size: int) -> list[Shape]:
    """The inputs whose first dimension is unknown get it; if none is, those like the first."""
    if size < 1:
        raise InputError(f"a batch size must be positive, not {size}")
    firsts = [info.shape[0] for info in inputs if info.shape]
    if not firsts:
        raise InputError("the model has no input with a batch dimension")
    batch = -1 if -1 in firsts else firsts[0]
    return [
        (size, *info.shape[1:]) if info.shape[:1] == (batch,) else info.shape for info in inputs
    ]


def _spell(shapes: Iterable[Shape]) -> str:
    return " + ".join(map(dims, shapes))
