"""The memory that a plan only reads: weights, and tables that may depend on its sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ohai.cpu.weights import Stored
from ohai.graph import Array, DType


class Recipe(NamedTuple):
    """The table is `make(*arguments)`, once the symbols among those have their values."""

    make: Callable[..., Array]
    arguments: tuple[Hashable, ...]
    dtype: DType


Table = Stored | Recipe


class Tables:
    """Those of a template, by slot. Equal recipes are followed once."""

    def __init__(self, tables: Mapping[int, Table]) -> None:
        self._stored = {slot: x for slot, x in tables.items() if isinstance(x, Stored)}
        self.recipes: dict[Recipe, list[int]] = {}
        for slot, table in tables.items():
            if isinstance(table, Recipe):
                self.recipes.setdefault(table, []).append(slot)
        self._addresses: Array | None = None

    def bind(self, known: Mapping[Any, Any], addresses: Array) -> Mapping[int, Stored]:
        """Write each one's address. Packed weights must have been filled."""
        if self._addresses is None:
            addresses[list(self._stored)] = [stored.address for stored in self._stored.values()]
            self._addresses = addresses.copy()
        addresses[:] = self._addresses
        made = {}
        for (make, arguments, dtype), slots in self.recipes.items():
            table = Stored(np.asarray(make(*map(known.get, arguments, arguments)), dtype))
            for slot in slots:
                made[slot], addresses[slot] = table, table.address
        return self._stored | made if made else self._stored


def listed(dtype: DType, *entries: float) -> Array:
    return np.array(entries, dtype)
