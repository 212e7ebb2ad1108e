"""What the training forms of LSTM and GRU share. Sequences are [passes, batch, width]."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ohai._kernels import lib
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.shared.deep_product import sum_of_products
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.formulas import flat
from ohai.cpu.lowering.shared.gemm import multiply_views
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.views import View
from ohai.graph import Shape
from ohai.sizes import smaller

# With fewer, a task would spend its time reading the weights.
_LEAST_TASK_ROWS = 4


def span(view: View, axis: int, start: int, length: int) -> View:
    shape = list(view.shape)
    shape[axis] = length
    return view.restrided(shape, view.strides, start * view.strides[axis])


def parts(view: View, size: int, first: int, count: int = 1) -> View:
    """Some of the pieces of `size` that lie along the last axis."""
    return span(view, view.rank - 1, first * size, count * size)


def in_order(sequence: View, direction: int) -> View:
    """With its first axis counting a direction's passes."""
    if not direction:
        return sequence
    step, *others = sequence.strides
    return sequence.restrided(sequence.shape, (-step, *others), (sequence.shape[0] - 1) * step)


def record_input(b: FragmentBuilder, position: int, shape: Shape) -> View:
    if b.operands[position].shape != shape:
        raise NotNative  # The layer has recorded nothing.
    return flat(b, position).reshaped(*shape)


def gradient_output(b: FragmentBuilder, index: int, unread: Sequence[int]) -> View | None:
    """None for one that nothing reads."""
    if index < len(b.types) and index in unread:
        b.result(b.table(0).broadcast(b.types[index].shape), index)
    return b.output(index) if index < len(b.types) and index not in unread else None


def each_pass(
    b: FragmentBuilder,
    steps: int,
    views: Sequence[View | None],
    cycles: float,
    body: Callable[..., None],
) -> None:
    """Emit `body(index, *views)` for each pass. The views' next to last axis is the batch.

    Samples do not meet, so each thread takes some through all the passes, and waits for no other.
    `cycles` is the work of one sample in one pass.
    """
    batch = next(view for view in views if view).shape[-2]
    tasks = smaller(b.threads, b.task_count(steps * batch * cycles), batch // _LEAST_TASK_ROWS)

    def one_task(task: int) -> None:
        start, end = task * batch // tasks, (task + 1) * batch // tasks
        own = [view and span(view, view.rank - 2, start, end - start) for view in views]
        b.loop(steps, lambda index: body(index, *own))

    if tasks > 1:
        b.side_by_side(tasks, one_task)
    else:
        b.loop(steps, lambda index: body(index, *views))


def add_input_gradient(b: FragmentBuilder, dx: View, dgates: View, w: View, direction: int) -> None:
    """The first direction writes, and the second adds."""
    dx = in_order(dx, direction)
    multiply_views(b, dx, dgates, w, Epilogue(residual=dx if direction else None))


def weight_gradient(b: FragmentBuilder, dw: View, dgates: View, x: View) -> None:
    """As its transpose: the gates are the wider side, and so the better one to pack."""
    sum_of_products(b, dw.transposed(), x, dgates)


def sum_rows(b: FragmentBuilder, out: View, sequence: View) -> None:
    reduce(b, out, sequence, (0, 1), lib.REDUCTION_SUM)
