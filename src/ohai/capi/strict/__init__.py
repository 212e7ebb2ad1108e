"""OHAI_STRICT: the checks that cost something, run ahead of the functions that they are named for.

Without the variable this package is never imported. What ohai notices anyway is reported where it
is noticed, through `boundary.forgive`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ohai.capi.strict import arguments, lifetimes, runs
from ohai.capi.strict.registry import RULES

__all__ = ["arguments", "checked", "lifetimes", "runs"]


def checked(body: Callable[..., Any]) -> Callable[..., Any]:
    """`body`, after the rules for the function of its name."""
    rules = [rule for pattern, rule in RULES if pattern.fullmatch(body.__name__)]

    @functools.wraps(body)
    def check_and_call(*given: Any) -> Any:
        for rule in rules:
            rule(*given)
        return body(*given)

    return check_and_call
