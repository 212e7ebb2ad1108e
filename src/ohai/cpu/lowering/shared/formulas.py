"""Spelling a formula out as steps over dense views."""

from __future__ import annotations

from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import IDENTITY, Function, elementwise
from ohai.cpu.steps.views import View
from ohai.graph import DType, dtypes
from ohai.ops.shapes import broadcast
from ohai.sizes import smaller
from ohai.support.integers import divide_up


def flat(b: FragmentBuilder, index: int) -> View:
    """An input as one dense row. Files disagree on the shapes of tensors that belong together."""
    view = b.dense(b.input(index))
    return view.reshaped(view.size)


def flat_output(b: FragmentBuilder, index: int = 0, over: View | None = None) -> View:
    """An output as one dense row. For `over`, see `FragmentBuilder.output`."""
    out = b.output(index, over=over and over.reshaped(*b.types[index].shape))
    return out.reshaped(out.size)


def compute(
    b: FragmentBuilder,
    operation: int,
    *terms: View | float,
    then: Function = IDENTITY,
    out: View | None = None,
    dtype: DType = dtypes.FLOAT32,
) -> View:
    """An element-wise operation on views with dense rows and numbers, by default to a temporary."""
    views = [term if isinstance(term, View) else b.table(term) for term in terms]
    out = out or b.temporary(broadcast(*(view.shape for view in views)), dtype)
    elementwise(b, operation, out, *views, then=then)
    return out


def split_sum(b: FragmentBuilder, rows: int, cycles_each: float, most_rows: int) -> tuple[int, int]:
    """As `FragmentBuilder.split`, with no task so long that a float32 sum would drift."""
    rows_per_task = smaller(b.split(rows, cycles_each)[1], most_rows)
    return divide_up(rows, rows_per_task), rows_per_task


def give(b: FragmentBuilder, *results: View) -> None:
    """The node's outputs, of which it may want only the first few, are these dense views."""
    for index, (wanted, view) in enumerate(zip(b.types, results, strict=False)):
        b.result(b.reshaped(view, wanted.shape), index)
