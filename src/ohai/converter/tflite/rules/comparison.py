"""Comparisons and logic."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ohai.converter.algebra.arithmetic import equal
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.tflite.rules.arithmetic import require_one_type
from ohai.converter.tflite.rules.registry import SourceNode, rule
from ohai.graph import dtypes

_COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "EQUAL": equal,
    "GREATER": operator.gt,
    "GREATER_EQUAL": operator.ge,
    "LESS": operator.lt,
    "LESS_EQUAL": operator.le,
    "LOGICAL_AND": operator.and_,
    "LOGICAL_OR": operator.or_,
    "NOT_EQUAL": lambda a, b: ~equal(a, b) if a.dtype == dtypes.BOOL else a.differs(b),
}


@rule(*_COMPARISONS)
def compare(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    require_one_type(a, b)
    return _COMPARISONS[node.kind](a, b)
