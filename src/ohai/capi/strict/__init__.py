"""OHAI_STRICT: the checks that cost something, run around the functions that they are named for.

Without the variable this package is never imported. What ohai notices anyway is reported where it
is noticed, through `boundary.forgive`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ohai.capi.boundary import Export
from ohai.capi.strict import arguments, caches, lifetimes, runs
from ohai.capi.strict.buffers import GuardedBuffer
from ohai.capi.strict.registry import after, before
from ohai.capi.tensor import NdkTensor

__all__ = ["arguments", "caches", "lifetimes", "runs", "switch_on"]


def switch_on(functions: dict[str, Export]) -> dict[str, Export]:
    """Guard tensors' buffers from now on. Gives the functions with their checks."""
    NdkTensor.buffer_override = GuardedBuffer
    return {name: each._replace(body=_checked(each.body)) for name, each in functions.items()}


def _checked(body: Callable[..., Any]) -> Callable[..., Any]:
    first, last = before.of(body.__name__), after.of(body.__name__)

    @functools.wraps(body)
    def check_and_call(*given: Any) -> Any:
        for check in first:
            check(*given)
        result = body(*given)
        for check in last:
            check(*given)
        return result

    return check_and_call
