"""Names that do not repeat."""

from __future__ import annotations

from collections.abc import Iterable


class Names:
    """Numbers a name that is taken: `x`, `x:1`, `x:2`."""

    def __init__(self, taken: Iterable[str] = (), separator: str = ":") -> None:
        self._repeats = dict.fromkeys(taken, 0)
        self._separator = separator

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._repeats:
            self._repeats[wanted] += 1
            name = f"{wanted}{self._separator}{self._repeats[wanted]}"
        self._repeats[name] = 0
        return name
