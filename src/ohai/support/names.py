"""Gives out names that differ, by numbering those that repeat."""

from __future__ import annotations

from collections.abc import Iterable


class Names(set[str]):
    """The names that are taken."""

    def __init__(self, taken: Iterable[str] = (), separator: str = ":") -> None:
        super().__init__(taken)
        self._separator = separator
        self._next_numbers: dict[str, int] = {}

    def unique(self, wanted: str) -> str:
        """Takes `wanted` itself if it is free."""
        if wanted in self:
            return self.numbered(wanted)
        self.add(wanted)
        return wanted

    def numbered(self, stem: str, first: int = 1) -> str:
        number = self._next_numbers.get(stem, first)
        while (name := f"{stem}{self._separator}{number}") in self:
            number += 1
        self._next_numbers[stem] = number + 1
        self.add(name)
        return name
