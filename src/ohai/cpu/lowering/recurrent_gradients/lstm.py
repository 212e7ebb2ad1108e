"""An LSTM whose weights change, and its gradient."""

from __future__ import annotations

from typing import NamedTuple

from ohai._kernels import lib
from ohai.cpu.lowering.recurrent_gradients import passes
from ohai.cpu.lowering.recurrent_gradients.passes import in_order, parts, span
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.formulas import compute, flat
from ohai.cpu.lowering.shared.gemm import multiply, multiply_views, pack
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.ops.recurrent import FLAT_PLACES, ONNX_PLACES, Sizes
from ohai.ops.recurrent_gradients import (
    LSTM_PARTS,
    LSTMGrad,
    RecordingLSTM,
    flat_places,
    record_shape,
)


class _Direction(NamedTuple):
    """One direction's weights, or their gradients."""

    input: View
    recurrent: View
    biases: list[View]


def _of_flat(weights: View, sizes: Sizes, direction: int) -> _Direction:
    rows, places = 4 * sizes.hidden, flat_places(sizes, weights.size, direction)
    return _Direction(
        weights.restrided((rows, sizes.input), (sizes.input, 1), places.input),
        weights.restrided((rows, sizes.hidden), (sizes.hidden, 1), places.recurrent),
        [weights.restrided((rows,), (1,), start) for start in places.biases],
    )


def _of_onnx(b: FragmentBuilder, sizes: Sizes, direction: int) -> _Direction:
    biases = flat(b, 3).reshaped(sizes.directions, 2, 4 * sizes.hidden).at(direction)
    w, r = (b.input(position).at(direction) for position in (1, 2))
    return _Direction(w, r, [biases.at(0), biases.at(1)])


@lowers(RecordingLSTM)
def lower_recording_lstm(b: FragmentBuilder, op: RecordingLSTM) -> None:
    x, is_flat = b.input(0), op.is_flat(len(b.inputs))
    steps, batch, _, directions, size, _ = sizes = op.sizes(b.operands)
    shape = record_shape((steps, directions, batch, size), LSTM_PARTS)
    records = b.output(3) if len(b.types) > 3 else b.temporary(shape)
    y = b.output()
    if is_flat:
        y = y.reshaped(steps, batch, directions, size).permuted((0, 2, 1, 3))
    for part, position in enumerate(op.state_positions(len(b.inputs))):
        copy(b, parts(records.at(0, axis=1), size, part), b.input(position))
    for d in range(directions):
        weights = _of_flat(flat(b, 3), sizes, d) if is_flat else _of_onnx(b, sizes, d)
        sequences = records.at(d), in_order(x, d), in_order(y.at(d, axis=1), d)
        _run_forwards(b, weights, *sequences, FLAT_PLACES if is_flat else ONNX_PLACES)
    for part in range(min(len(b.types) - 1, 2)):
        copy(b, b.output(1 + part), parts(records.at(steps, axis=1), size, part))
    if len(b.types) > 4:
        b.result(b.table(0).reshaped(1), 4)


def _run_forwards(
    b: FragmentBuilder, weights: _Direction, record: View, x: View, y: View, places: tuple[int, ...]
) -> None:
    steps, _, size = y.shape
    bias = weights.biases[0] if weights.biases else None
    if len(weights.biases) == 2:
        bias = compute(b, lib.OPERATION_ADD, *weights.biases)
    all_gates = parts(span(record, 0, 0, steps), size, 2, 4)
    multiply_views(b, all_gates, x, weights.input.transposed(), Epilogue(bias))
    recurrent = pack(b, weights.recurrent.transposed())

    def one_pass(index: int, record: View, y: View) -> None:
        now = record.at(index)
        gates = parts(now, size, 2, 4)
        multiply(b, gates, parts(now, size, 0), recurrent, Epilogue(residual=gates), turn=index)
        b.emit(
            "lstm_recording",
            1,
            record=now,
            next=record.at(index + 1),
            y=y.at(index),
            rows=now.shape[0],
            size=size,
            y_stride=y.strides[1],
            places=places,
        )

    passes.each_pass(b, steps, (record, y), 2 * size * size / b.lanes, one_pass)


@lowers(LSTMGrad)
def lower_lstm_gradient(b: FragmentBuilder, op: LSTMGrad) -> None:
    x, weights = b.input(0), flat(b, 3)
    steps, batch, _, directions, size, _ = sizes = op.forward().sizes(b.operands[:4])
    if len(b.types) != 4:
        raise NotNative
    shape = record_shape((steps, directions, batch, size), LSTM_PARTS)
    records = passes.record_input(b, 10, shape)
    dy = b.with_dense_rows(b.reshaped(b.input(7), (steps, batch, directions, size)))
    dx, dweights = (passes.gradient_output(b, index, op.unread) for index in (0, 3))
    dh, dc = b.output(1), b.output(2)
    for travelling, position in (dh, 8), (dc, 9):
        copy(b, travelling, b.reshaped(b.input(position), travelling.shape))
    dgates = b.temporary((steps, batch, 4 * size))
    for d in range(directions):
        own, record = _of_flat(weights, sizes, d), records.at(d)
        sequences = record, in_order(dy.at(d, axis=2), d), dgates
        _run_backwards(b, own.recurrent, *sequences, dh.at(d), dc.at(d))
        if dx:
            passes.add_input_gradient(b, dx, dgates, own.input, d)
        if dweights:
            slopes = _of_flat(dweights, sizes, d)
            passes.weight_gradient(b, slopes.input, dgates, in_order(x, d))
            passes.weight_gradient(
                b, slopes.recurrent, dgates, parts(span(record, 0, 0, steps), size, 0)
            )
            for dbias in slopes.biases[:1]:
                passes.sum_rows(b, dbias, dgates)
            for dbias in slopes.biases[1:]:
                copy(b, dbias, slopes.biases[0])


def _run_backwards(
    b: FragmentBuilder, r: View, record: View, dy: View, dgates: View, dh: View, dc: View
) -> None:
    (steps, _, size), recurrent = dy.shape, pack(b, r)

    def one_pass(index: int, record: View, dy: View, dgates: View, dh: View, dc: View) -> None:
        at = steps - 1 - index
        b.emit(
            "lstm_gradient",
            1,
            record=record.at(at),
            next=record.at(at + 1),
            dy=dy.at(at),
            dh=dh,
            dc=dc,
            dgates=dgates.at(at),
            rows=dh.shape[0],
            size=size,
            dy_stride=dy.strides[1],
        )
        multiply(b, dh, dgates.at(at), recurrent, Epilogue(), turn=index)

    passes.each_pass(b, steps, (record, dy, dgates, dh, dc), 2 * size * size / b.lanes, one_pass)
