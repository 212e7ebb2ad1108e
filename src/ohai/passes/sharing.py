"""Makes equal constants one array, so that the branches which use them share one packed form."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from ohai.graph import Array, Graph

_LEAST_BYTES = 1024
# Arrays are compared whole only if about this many of their bytes agree.
_SAMPLED_BYTES = 256


class SharedConstants:
    def __init__(self) -> None:
        self._arrays: dict[Hashable, Array] = {}

    def share(self, graph: Graph) -> None:
        """Give `graph` the arrays of the earlier ones, wherever they are equal."""
        replacements = {}
        for value in graph.values():
            data = value.constant
            if data is None or data.nbytes < _LEAST_BYTES or data.dtype.kind not in "biuf":
                continue
            content = _bytes_of(data)
            sample = content[:: len(content) // _SAMPLED_BYTES | 1].tobytes()
            first = self._arrays.setdefault((data.dtype, data.shape, sample), data)
            is_twin = first is not data and np.array_equal(_bytes_of(first), content)
            if is_twin and not graph.returns(value):
                replacements[value] = value.replace(data=first)
        graph.substitute(replacements)


def _bytes_of(data: Array) -> Array:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8)
