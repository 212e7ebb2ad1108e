"""Steps that visit every element of strided views: copies, casts and element-wise arithmetic."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from ohai._kernels import lib
from ohai.cpu.steps.encoding import NotNative, Steps
from ohai.cpu.steps.views import View, collapse, memory_order
from ohai.sizes import exceeds, pick
from ohai.support.integers import divide_up

RANK: int = lib.WALK_RANK


class Function(NamedTuple):
    """A function of one float, as `struct function` holds it."""

    kind: int = lib.FUNCTION_IDENTITY
    low: float = -math.inf
    high: float = math.inf
    alpha: float = 0.0

    @property
    def cycles(self) -> float:
        """Roughly, for each element."""
        return 0 if self.kind <= lib.FUNCTION_LEAKY_RELU else 1


IDENTITY = Function()


class Walk(NamedTuple):
    """The axes that some views share, merged and in the order of the first view's memory."""

    sizes: list[int]
    strides: list[list[int]]  # Bytes, for each view.

    @staticmethod
    def over(views: Sequence[View]) -> Walk:
        if not views[0].is_dense:
            order = memory_order(views[0])
            views = [view.permuted(order) for view in views]
        sizes, strides = collapse(views[0].shape, *(view.strides for view in views))
        if len(sizes) > RANK:
            raise NotNative
        pairs = zip(views, strides, strict=True)
        return Walk(sizes, [[s * view.dtype.itemsize for s in steps] for view, steps in pairs])

    def with_unit_run(self, views: Sequence[View]) -> Walk:
        """With an innermost axis that vector kernels take, even if it must be one element long."""
        items = [view.dtype.itemsize for view in views]
        inner = [steps[-1] for steps in self.strides if steps]
        if inner and inner[0] and all(s in (0, i) for s, i in zip(inner, items, strict=True)):
            return self
        if len(self.sizes) == RANK:
            raise NotNative
        pairs = zip(self.strides, items, strict=True)
        return Walk([*self.sizes, 1], [[*steps, item] for steps, item in pairs])

    def split(self, steps: Steps, cycles_each: float) -> tuple[int, list[int]]:
        """The number of tasks, and the words of a `struct walk`."""
        total, run = math.prod(self.sizes), self.sizes[-1] if self.sizes else 1
        tasks, per_task = steps.split(
            total, cycles_each + 10 / run, pick(exceeds(1024, run), run, 64)
        )
        return tasks, self.words(per_task)

    def words(self, per_task: int) -> list[int]:
        spare = RANK - len(self.sizes)
        words = [max(1, len(self.sizes)), *self.sizes[::-1], *[1] * spare]
        for steps in self.strides:
            words += [*steps[::-1], *[0] * spare]
        words += [0] * RANK * (lib.WALK_OPERANDS - len(self.strides))
        return [*words, math.prod(self.sizes), per_task]


def copy(steps: Steps, out: View, x: View) -> None:
    """`x` broadcasts to `out`."""
    if 0 in out.shape:
        return
    x = x.broadcast(out.shape)
    if out.is_same(x):
        return
    walk, item = Walk.over([out, x]), out.dtype.itemsize
    out_strides, x_strides = walk.strides
    if item == 4 and item in x_strides[:-1] and out_strides[-1] == item and x_strides[-1] > item:
        _transpose(steps, out, x, walk)
    else:
        tasks, words = walk.split(steps, item / 16)
        steps.emit("copy", tasks, operands=(out, x), walk=words, item=item)


def _transpose(steps: Steps, out: View, x: View, walk: Walk) -> None:
    sizes, (out_strides, x_strides) = walk
    axis = x_strides.index(4)
    columns, x_stride, _ = sizes.pop(), x_strides.pop(), out_strides.pop()
    rows, out_stride, _ = sizes.pop(axis), out_strides.pop(axis), x_strides.pop(axis)
    matrices, wanted = math.prod(sizes), steps.task_count(out.size / 2)
    per_task = divide_up(matrices, wanted)
    rows_per_task = divide_up(rows, 16 * divide_up(wanted, matrices)) * 16
    row_tasks = divide_up(rows, rows_per_task)
    steps.emit(
        "transpose",
        divide_up(matrices, per_task) * row_tasks,
        operands=(out, x),
        walk=walk.words(per_task),
        rows=rows,
        columns=columns,
        out_stride=out_stride // 4,
        x_stride=x_stride // 4,
        rows_per_task=rows_per_task,
        row_tasks=row_tasks,
    )


def elementwise(
    steps: Steps, operation: int, out: View, *inputs: View, then: Function = IDENTITY
) -> None:
    """The inputs broadcast to `out`, and should be adjacent or constant along its rows."""
    views = [out, *(x.broadcast(out.shape) for x in inputs)]
    tasks, words = Walk.over(views).with_unit_run(views).split(steps, 0.3 + then.cycles)
    steps.emit(
        "elementwise", tasks, operands=views, walk=words, operation=operation, activation=then
    )


def apply(steps: Steps, function: Function, out: View, x: View) -> None:
    elementwise(steps, lib.OPERATION_APPLY, out, x, then=function)


def cast(steps: Steps, out: View, x: View) -> None:
    source, target = (getattr(lib, f"ELEMENT_{v.dtype.name.upper()}", None) for v in (x, out))
    if source is None or target is None or target == lib.ELEMENT_FLOAT16:
        raise NotNative
    views = [out, x.broadcast(out.shape)]
    tasks, words = Walk.over(views).with_unit_run(views).split(steps, 0.5)
    steps.emit("cast", tasks, operands=views, walk=words, source=source, target=target)
