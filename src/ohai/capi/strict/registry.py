"""Which rule applies to which functions."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

_Rule = TypeVar("_Rule", bound=Callable[..., None])

RULES: list[tuple[re.Pattern[str], Callable[..., None]]] = []


def before(pattern: str) -> Callable[[_Rule], _Rule]:
    """The rule gets the arguments of each call to a function whose whole name matches."""

    def register(rule: _Rule) -> _Rule:
        RULES.append((re.compile(pattern), rule))
        return rule

    return register
