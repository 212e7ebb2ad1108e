"""Matrix products that sum over a whole batch, as the gradients of weights do."""

from __future__ import annotations

import math
from collections.abc import Callable

from ohai._kernels import lib
from ohai.cpu.lowering.reduction import reduce
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.gemm import Weights, emit_pack, multiply, padded_columns
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import MOST_TASKS_PER_THREAD
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View, collapse
from ohai.sizes import between, larger, smaller
from ohai.support.integers import divide_up

# The samples that are multiplied at a time. A panel of that many stays in the first cache.
_BLOCK = 192
# Each panel reads the left block again, across its rows. With this many, a transposed copy pays.
_LEAST_TURNED_COLUMNS = 256
# A task with a result of its own needs this many samples to repay adding that to the others.
_LEAST_TASK_SAMPLES = 256


def is_deep(a: View) -> bool:
    """Whether the left side of a product is a transposed matrix of more than a block of samples."""
    return a.rank == 2 and a.shape[1] > _BLOCK and not a.has_dense_rows


def sum_of_products(b: FragmentBuilder, out: View, left: View, right: View) -> None:
    """`out` [rows..., columns] is `left` [samples..., rows...] times `right` [samples..., columns].

    The product is summed over the samples. They and the rows have up to three axes each. Any of
    the views may have any strides.
    """
    left, right = _merge_samples(left, right)
    samples = right.size // right.shape[-1]
    wanted = b.task_count(samples * out.size / (2 * b.lanes))
    most = smaller(wanted, samples // _LEAST_TASK_SAMPLES, right.shape[0])
    even_shares = range(MOST_TASKS_PER_THREAD * b.threads, 0, -b.threads)
    tasks = next((count for count in even_shares if count <= most), 1)
    if tasks == 1 and out.has_dense_rows:
        _accumulate(b, out, left, right)
        return
    partials = b.temporary((tasks, *out.shape))

    def one_task(task: int) -> None:
        own = between(task * right.shape[0] // tasks, (task + 1) * right.shape[0] // tasks)
        _accumulate(b, partials.at(task), left.along(0, own), right.along(0, own))

    if tasks == 1:
        one_task(0)
    else:
        b.side_by_side(tasks, one_task)
    copy(b, out, sum_partials(b, partials))


def sum_partials(b: FragmentBuilder, partials: View) -> View:
    """The sum along the first axis, which has an entry for each task of an earlier step."""
    if partials.shape[0] == 1:
        return partials.at(0)
    total = b.temporary(partials.shape[1:])
    reduce(b, total, partials, (0,), lib.REDUCTION_SUM)
    return total


def _merge_samples(left: View, right: View) -> tuple[View, View]:
    axes = right.rank - 1
    sizes, strides = collapse(right.shape[:axes], left.strides[:axes], right.strides[:axes])
    first, second = (
        view.restrided((*(sizes or [1]), *view.shape[axes:]), (*(own or [0]), *view.strides[axes:]))
        for view, own in zip((left, right), strides, strict=True)
    )
    return first, second


def _accumulate(b: FragmentBuilder, out: View, left: View, right: View) -> None:
    columns = right.shape[-1]
    longest = larger(_BLOCK, right.shape[2] if right.rank > 3 else 0)
    panels = b.temporary((longest, padded_columns(columns, b.lanes)))
    turns = left.rank == 2 and columns >= _LEAST_TURNED_COLUMNS
    turned = b.temporary((left.shape[1], _BLOCK)) if turns else None

    def add_block(left: View, right: View) -> None:
        axes = right.rank - 1
        emit_pack(b, panels, right)
        a = left.permuted((*range(axes, left.rank), *range(axes)))
        if turned is not None:
            rows = turned.restrided(a.shape, (a.shape[1], 1))
            copy(b, rows, a)
            a = rows
        multiply(b, out, a, Weights(panels, columns), Epilogue(residual=out))

    copy(b, out, b.table(0))
    if right.rank > 2 and math.prod(right.shape[1:-1]) > _BLOCK:
        b.loop(right.shape[0], lambda i: _each_block(b, left.at(i), right.at(i), add_block))
    else:
        _each_block(b, left, right, add_block)


def _each_block(
    b: FragmentBuilder, left: View, right: View, body: Callable[[View, View], None]
) -> None:
    """Cuts the first axis into nearly equal blocks."""
    length, inner = right.shape[0], math.prod(right.shape[1:-1])
    step = divide_up(length, divide_up(length, larger(1, _BLOCK // inner)))

    def block(index: int, count: int = step) -> None:
        own = between(index * step, index * step + count)
        body(left.along(0, own), right.along(0, own))

    b.loop(length // step, block)
    if length % step:
        block(length // step, length % step)
