"""Steps on tensors of integers and bools, of any width."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative, Steps
from ohai.cpu.steps.strided import Walk, cast, elementwise
from ohai.cpu.steps.views import View
from ohai.graph import DType, dtypes

# The operations for which int32 has a quicker kernel.
_OF_INT32 = {
    lib.INTEGER_ADD: lib.OPERATION_INT_ADD,
    lib.INTEGER_SUBTRACT: lib.OPERATION_INT_SUBTRACT,
    lib.INTEGER_MULTIPLY: lib.OPERATION_INT_MULTIPLY,
    lib.INTEGER_EQUAL: lib.OPERATION_INT_EQUAL,
    lib.INTEGER_NOT_EQUAL: lib.OPERATION_INT_NOT_EQUAL,
    lib.INTEGER_LESS: lib.OPERATION_INT_LESS,
    lib.INTEGER_LESS_EQUAL: lib.OPERATION_INT_LESS_EQUAL,
}
NUMBERS = (dtypes.FLOAT32, dtypes.INT32, dtypes.INT64)


def element_of(dtype: DType) -> int:
    """Its `enum element`."""
    element: int | None = getattr(lib, f"ELEMENT_{dtype.name.upper()}", None)
    if element is None:
        raise NotNative
    return element


def arithmetic(steps: Steps, operation: int, out: View, *inputs: View) -> None:
    """An `enum integer_operation`. The inputs broadcast to `out`."""
    if operation in _OF_INT32 and all(x.dtype == dtypes.INT32 for x in inputs):
        elementwise(steps, _OF_INT32[operation], out, *inputs)
        return
    views = [out, *(x.broadcast(out.shape) for x in inputs)]
    if any(view.dtype.kind not in "biu" for view in views):
        raise NotNative
    tasks, words = Walk.over(views).with_unit_run(views).split(steps, 2)
    steps.emit(
        "integer_arithmetic",
        tasks,
        operands=views,
        walk=words,
        operation=operation,
        inputs=len(inputs),
        elements=[element_of(view.dtype) for view in views],
    )


def select(steps: Steps, out: View, condition: View, if_set: View, if_clear: View) -> None:
    """The condition is bool, and the others are of any one type."""
    if out.dtype.itemsize == 4:
        elementwise(steps, lib.OPERATION_SELECT, out, condition, if_set, if_clear)
        return
    bits = dtypes.INT64 if out.dtype.itemsize == 8 else out.dtype
    out, if_set, if_clear = (view._replace(dtype=bits) for view in (out, if_set, if_clear))
    arithmetic(steps, lib.INTEGER_SELECT, out, condition, if_set, if_clear)


def counting(b: FragmentBuilder, first: int, count: int, dtype: DType = dtypes.INT32) -> View:
    """A vector of the numbers from `first` on."""
    out = b.temporary((count,), dtype)
    tasks, per_task = b.split(count, 1)
    element = element_of(dtype)
    b.emit("range", tasks, out=out, count=count, per_task=per_task, element=element, first=first)
    return out


def converted(b: FragmentBuilder, x: View, dtype: DType) -> View:
    if x.dtype == dtype:
        return x
    out = b.temporary(x.shape, dtype)
    cast(b, out, b.with_dense_rows(x))
    return out
