"""A GRU whose weights change, and its gradient."""

from __future__ import annotations

from typing import NamedTuple

from ohai.cpu.lowering.recurrent_gradients import passes
from ohai.cpu.lowering.recurrent_gradients.passes import in_order, parts, span
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.formulas import flat
from ohai.cpu.lowering.shared.gemm import multiply, multiply_views, pack
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.graph import dtypes
from ohai.ops.recurrent_gradients import GRU_PARTS, GRUGrad, RecordingGRU, record_shape


class _Direction(NamedTuple):
    number: int
    steps: int
    resets_after: bool
    r: View
    record: View
    lengths: View | None  # A column, so that tasks can share its rows out.

    @property
    def size(self) -> int:
        return self.r.shape[1]

    @property
    def direct_gates(self) -> int:
        """How many gates take h itself, and not what is recalled of it."""
        return 3 if self.resets_after else 2

    def time(self, at: int) -> int:
        return self.steps - 1 - at if self.number else at

    def rows(self, matrix: View) -> tuple[View, View]:
        """Those for the direct gates, and those for the candidate."""
        size = self.size
        return span(matrix, 0, 0, self.direct_gates * size), span(matrix, 0, 2 * size, size)


def _lengths(b: FragmentBuilder, position: int) -> View | None:
    if position >= len(b.inputs):
        return None
    given, batch = b.dense(b.input(position, dtypes.INT32)), b.operands[0].shape[1]
    return b.dense(given.reshaped(given.size, 1).broadcast((batch, 1)))


@lowers(RecordingGRU)
def lower_recording_gru(b: FragmentBuilder, op: RecordingGRU) -> None:
    x, w, r, y, lengths = b.input(0), b.input(1), b.input(2), b.output(), _lengths(b, 5)
    steps, directions, _, size = y.shape
    biases = flat(b, 3).reshaped(directions, 2, 3 * size)
    records = b.output(2) if len(b.types) > 2 else b.temporary(record_shape(y.shape, GRU_PARTS))
    copy(b, parts(records.at(0, axis=1), size, 0), b.input(4))
    for d in range(directions):
        gates = parts(span(records.at(d), 0, 0, steps), size, 2, 3)
        multiply_views(b, gates, in_order(x, d), w.at(d).transposed(), Epilogue(biases.at(d).at(0)))
        layer = _Direction(d, steps, op.reset_after, r.at(d), records.at(d), lengths)
        _run_forwards(b, layer, biases.at(d).at(1), in_order(y.at(d, axis=1), d))
    if len(b.types) > 1:
        copy(b, b.output(1), parts(records.at(steps, axis=1), size, 0))


def _run_forwards(b: FragmentBuilder, layer: _Direction, bias: View, y: View) -> None:
    size, (r_direct, r_candidate) = layer.size, layer.rows(layer.r)
    direct_bias, candidate_bias = map(Epilogue, layer.rows(bias))
    direct = pack(b, r_direct.transposed())
    indirect = None if layer.resets_after else pack(b, r_candidate.transposed())

    def one_pass(index: int, record: View, y: View, shares: View, lengths: View | None) -> None:
        now = record.at(index)
        rows = {"record": now, "shares": shares, "rows": now.shape[0], "size": size}
        out = parts(shares, size, 0, layer.direct_gates)
        multiply(b, out, parts(now, size, 0), direct, direct_bias, turn=index)
        b.emit("gru_gates", 1, **rows, resets_after=layer.resets_after)
        if indirect:
            multiply(b, parts(shares, size, 2), parts(now, size, 1), indirect, candidate_bias)
        b.emit(
            "gru_state",
            1,
            **rows,
            lengths=lengths,
            next=record.at(index + 1),
            y=y.at(index),
            y_stride=y.strides[1],
            time=layer.time(index),
            steps=layer.steps,
        )

    views = layer.record, y, b.temporary((y.shape[1], 3 * size)), layer.lengths
    passes.each_pass(b, layer.steps, views, 1.5 * size * size / b.lanes, one_pass)


@lowers(GRUGrad)
def lower_gru_gradient(b: FragmentBuilder, op: GRUGrad) -> None:
    if len(b.types) != 5:
        raise NotNative
    x, w, r, lengths = b.input(0), b.input(1), b.input(2), _lengths(b, 8)
    (steps, batch, _), (directions, _, size) = x.shape, r.shape
    resets_after, y_shape = op.forward(w.shape).reset_after, (steps, directions, batch, size)
    records = passes.record_input(b, 7, record_shape(y_shape, GRU_PARTS))
    dy = b.with_dense_rows(b.reshaped(b.input(5), y_shape))
    dx, dw, dr, dbias = (passes.gradient_output(b, index, op.unread) for index in range(4))
    dh = b.output(4)
    copy(b, dh, b.reshaped(b.input(6), dh.shape))
    dgates = b.temporary((steps, batch, 3 * size))
    dshares = b.temporary(dgates.shape) if resets_after else dgates
    for d in range(directions):
        layer = _Direction(d, steps, resets_after, r.at(d), records.at(d), lengths)
        _run_backwards(b, layer, in_order(dy.at(d, axis=1), d), dh.at(d), dgates, dshares)
        if dx:
            passes.add_input_gradient(b, dx, dgates, w.at(d), d)
        if dw:
            passes.weight_gradient(b, dw.at(d), dgates, in_order(x, d))
        if dr:
            _recurrent_weight_gradient(b, layer, dr.at(d), dshares)
        if dbias:
            halves = dbias.reshaped(directions, 2, 3 * size).at(d)
            passes.sum_rows(b, halves.at(0), dgates)
            passes.sum_rows(b, halves.at(1), dshares)


def _run_backwards(
    b: FragmentBuilder, layer: _Direction, dy: View, dh: View, dgates: View, dshares: View
) -> None:
    size, (r_direct, r_candidate) = layer.size, layer.rows(layer.r)
    direct = pack(b, r_direct)
    indirect = None if layer.resets_after else pack(b, r_candidate)

    def one_pass(index: int, *views: View) -> None:
        record, dy, dh, dgates, dshares, drecalled, lengths = views
        at = layer.steps - 1 - index
        dgates, dshares = dgates.at(at), dshares.at(at)
        rows = {"record": record.at(at), "dh": dh, "dgates": dgates}
        sizes = {"rows": dh.shape[0], "size": size}
        given = {"dy": dy.at(at), "dy_stride": dy.strides[1], "lengths": lengths}
        b.emit("gru_state_gradient", 1, **rows, **sizes, **given, time=layer.time(at))
        if indirect:
            multiply(b, drecalled, parts(dgates, size, 2), indirect, Epilogue())
            b.emit("gru_gates_gradient", 1, **rows, **sizes, drecalled=drecalled)
        else:
            b.emit("gru_gates_gradient", 1, **rows, **sizes, dshares=dshares)
        ddirect = parts(dshares, size, 0, layer.direct_gates)
        multiply(b, dh, ddirect, direct, Epilogue(residual=dh), turn=index)

    views = layer.record, dy, dh, dgates, dshares, b.temporary(dh.shape), layer.lengths
    passes.each_pass(b, layer.steps, views, 1.5 * size * size / b.lanes, one_pass)


def _recurrent_weight_gradient(
    b: FragmentBuilder, layer: _Direction, dr: View, dshares: View
) -> None:
    size, record = layer.size, span(layer.record, 0, 0, layer.steps)
    of_direct, of_candidate = layer.rows(dr)
    ddirect = parts(dshares, size, 0, layer.direct_gates)
    passes.weight_gradient(b, of_direct, ddirect, parts(record, size, 0))
    if not layer.resets_after:
        passes.weight_gradient(b, of_candidate, parts(dshares, size, 2), parts(record, size, 1))
