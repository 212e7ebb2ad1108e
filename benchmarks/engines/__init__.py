"""The engines, each of which runs in a worker process of its own.

An engine is a function of a model's path. It imports its library, converts the model if it must,
and returns a `Loaded`. MindSpore Lite's wheel needs Python 3.7, so this package keeps to that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import NDArray

    Array = NDArray[Any]
    Feeds = dict[str, Array]


class Session(NamedTuple):
    run: Callable[[], object]  # One prediction, on inputs that are already in the engine's layout.
    fetch: Callable[[], Array]  # The first output.


class Loaded(NamedTuple):
    version: str
    build: Callable[[Feeds, int], Session]  # Takes the inputs and a thread count.


def in_layout(array: Array, shape: Sequence[int]) -> Array:
    """Converters to `.ms` turn NCHW inputs into NHWC."""
    if array.ndim == 4 and list(array.shape) != list(shape):
        array = array.transpose(0, 2, 3, 1)
    return np.ascontiguousarray(array)
