"""Comparisons and logic."""

from __future__ import annotations

import operator
from collections.abc import Callable

from ohai.converter.algebra.arithmetic import equal
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.arithmetic import operands
from ohai.converter.onnx.rules.registry import SourceNode, rule

_COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": lambda a, b: (a | b) & ~(a & b),
    "Equal": equal,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}


@rule(*_COMPARISONS)
def compare(node: SourceNode, a: Tensor, b: Tensor) -> Tensor:
    return _COMPARISONS[node.op_type](*operands(node, a, b))
