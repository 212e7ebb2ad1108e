"""Element-wise comparisons and logic."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from ohai.errors import RunError
from ohai.graph import Array, Operand, Operator, TensorType, dtypes
from ohai.ops.arithmetic import Binary
from ohai.ops.registry import operator


class Comparison(Binary):
    kinds: ClassVar[str] = "biuf"

    def infer(self, a: Operand, b: Operand) -> TensorType:
        return super().infer(a, b).with_dtype(dtypes.BOOL)


@operator
class Equal(Comparison):
    function = np.equal


@operator
class NotEqual(Comparison):
    function = np.not_equal


@operator
class Less(Comparison):
    function = np.less


@operator
class LessEqual(Comparison):
    function = np.less_equal


@operator
class Greater(Comparison):
    function = np.greater


@operator
class GreaterEqual(Comparison):
    function = np.greater_equal


@operator
class LogicalAnd(Binary):
    """The result keeps the inputs' type. On integers it is bitwise, as in MindSpore Lite."""

    kinds: ClassVar[str] = "biuf"

    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(np.logical_and(a, b) if a.dtype.kind == "f" else a & b, a.dtype)


@operator
class LogicalOr(Binary):
    """The result is 0 or 1, in the inputs' type."""

    kinds: ClassVar[str] = "biuf"

    def reference(self, a: Array, b: Array) -> Array:
        return np.asarray(np.logical_or(a, b), a.dtype)


@operator
class Assert(Operator):
    """Fails the run unless the condition holds everywhere, and passes the condition on."""

    kinds: ClassVar[str] = "biuf"
    pure: ClassVar[bool] = False  # It may fail only when a run reaches it.
    always_runs: ClassVar[bool] = True

    summarize: int = 0

    def infer(self, condition: Operand, *details: Operand) -> TensorType:
        return condition

    def reference(self, condition: Array, *details: Array) -> Array:
        if not condition.all():
            raise RunError("the model's assertion does not hold for these inputs")
        return condition
