"""OHAI_STRICT: the checks that cost something, run ahead of the functions that they are named for.

Without the variable this package is never imported. What ohai notices anyway is reported where it
is noticed, through `boundary.forgive`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ohai.capi.boundary import Export
from ohai.capi.strict import arguments, lifetimes, runs
from ohai.capi.strict.buffers import GuardedBuffer
from ohai.capi.strict.registry import RULES
from ohai.capi.tensor import NdkTensor

__all__ = ["arguments", "lifetimes", "runs", "switch_on"]


def switch_on(functions: dict[str, Export]) -> dict[str, Export]:
    """Guard tensors' buffers from now on. Gives the functions with their rules ahead of them."""
    NdkTensor.buffer_override = GuardedBuffer
    return {name: each._replace(body=_checked(each.body)) for name, each in functions.items()}


def _checked(body: Callable[..., Any]) -> Callable[..., Any]:
    """`body`, after the rules for the function of its name."""
    rules = [rule for pattern, rule in RULES if pattern.fullmatch(body.__name__)]

    @functools.wraps(body)
    def check_and_call(*given: Any) -> Any:
        for rule in rules:
            rule(*given)
        return body(*given)

    return check_and_call
