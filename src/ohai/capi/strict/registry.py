"""Which check applies to which functions."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

_Check = TypeVar("_Check", bound=Callable[..., None])


class Checks:
    """Called with a pattern, it decorates a check. That gets the arguments of each call to a
    function whose whole name matches."""

    def __init__(self) -> None:
        self._checks: list[tuple[str, Callable[..., None]]] = []

    def __call__(self, pattern: str) -> Callable[[_Check], _Check]:
        def register(check: _Check) -> _Check:
            self._checks.append((pattern, check))
            return check

        return register

    def of(self, function: str) -> list[Callable[..., None]]:
        return [check for pattern, check in self._checks if re.fullmatch(pattern, function)]


before = Checks()
after = Checks()  # Only a call that succeeded.
