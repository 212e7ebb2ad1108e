"""Resizing."""

from __future__ import annotations

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.windows import window_words
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import MOST_TABLE_ENTRIES, NotNative
from ohai.graph import Array, dtypes
from ohai.ops.image import Resize
from ohai.ops.windows import Window
from ohai.sizes import larger
from ohai.support.integers import divide_up


@lowers(Resize)
def lower_resize(b: FragmentBuilder, op: Resize) -> None:
    x, out = b.dense(b.input(0)), b.output(strided=True)
    if larger(*out.shape[1:3]) > MOST_TABLE_ENTRIES:
        raise NotNative
    down, across = ((op, x.shape[axis], out.shape[axis]) for axis in (1, 2))
    rows, channels = out.shape[0] * out.shape[1], out.shape[3]
    taps = op.samples(1, 1).indices.shape[1]
    tasks, rows_per_task = b.split(rows, out.shape[2] * (4 + divide_up(channels, b.lanes) * taps))
    window = Window((1, 1), (1, 1), (1, 1), (0, 0), (out.shape[1], out.shape[2]))
    b.emit(
        "resize",
        tasks,
        x=x,
        row_indices=b.table_from(_indices, *down, dtype=dtypes.INT32),
        column_indices=b.table_from(_indices, *across, dtype=dtypes.INT32),
        row_weights=b.table_from(_weights, *down),
        column_weights=b.table_from(_weights, *across),
        out=out,
        line=b.scratch(x.shape[2:]),
        window=window_words(window, x, out),
        channels=channels,
        rows=rows,
        rows_per_task=rows_per_task,
        taps=taps,
    )


def _indices(op: Resize, size_in: int, size_out: int) -> Array:
    return op.samples(size_in, size_out).indices


def _weights(op: Resize, size_in: int, size_out: int) -> Array:
    return op.samples(size_in, size_out).weights
