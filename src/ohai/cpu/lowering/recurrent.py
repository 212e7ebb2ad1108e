"""LSTM and GRU: one product for the inputs of all steps, then a loop of small products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ohai._kernels import lib
from ohai.cpu.lowering.indexing import index_input
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.gemm import Weights, multiply, pack
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import Function, copy, elementwise
from ohai.cpu.steps.views import View
from ohai.graph import Array, Operand, dtypes
from ohai.ops.recurrent import GRU, LSTM, CustomGRU
from ohai.sizes import between, count_of

_SIGMOID, _TANH = Function(lib.FUNCTION_SIGMOID), Function(lib.FUNCTION_TANH)


class _Layer(NamedTuple):
    """Constant views, by direction. `bias` is the sum of the two that a file holds."""

    input: View
    recurrent: View
    bias: View
    input_bias: View
    recurrent_bias: View
    projection: View | None = None


def _layer(
    b: FragmentBuilder,
    op: LSTM | GRU | CustomGRU,
    states: tuple[int, ...],
    data: Sequence[int] = (),
) -> _Layer:
    """`states` and `data` are the positions of the inputs that, like the first, are not weights."""
    positions = [at for at in range(1, len(b.inputs)) if at not in (*states, *data)]
    sources = [b.input(at) for at in positions]
    if not all(map(b.is_constant, sources)) or any(b.operands[at].data is None for at in positions):
        raise NotNative

    def canonical() -> list[Array]:
        weights = op.weights([_stand_in(x) if x.data is None else x.data for x in b.operands])
        arrays = [*weights[:2], weights.input_bias + weights.recurrent_bias, *weights[2:]]
        return [np.ascontiguousarray(array) for array in arrays if array is not None]

    sizes = b.operands[0].shape[2], *(b.operands[at].shape[-1] for at in states)
    return _Layer(*map(b.constant, b.remember(sources, (op, sizes), canonical)))


def _stand_in(x: Operand) -> Array:
    """Of a sequence or a state, the weights depend on the width alone."""
    return x.with_shape((*[1] * (x.rank - 1), *x.shape[-1:])).placeholder()


def _matrix(
    b: FragmentBuilder, stacked: View, direction: int, rows: range | None = None
) -> Weights:
    matrix = stacked.at(direction)
    return pack(b, b.part_of(stacked, matrix.along(0, rows) if rows else matrix).transposed())


def _sweep(
    b: FragmentBuilder, y: View, first: View, reverse: bool, step: Callable[[int, View], None]
) -> View:
    """Emit `step(time, previous output)` for each time, and give the last output."""
    times = between(0, y.shape[0])[:: -1 if reverse else 1]
    step(times[0], first)
    b.loop(count_of(times) - 1, lambda index: step(times[index + 1], y.at(times[index])))
    return y.at(times[-1])


def _give_states(b: FragmentBuilder, *states: list[View]) -> None:
    """Each of `states` holds one view per direction, for the output after `y`."""
    for index, by_direction in enumerate(states[: len(b.types) - 1], 1):
        out = b.output(index)
        for direction, state in enumerate(by_direction):
            copy(b, out.at(direction), state)


@lowers(LSTM)
def lower_lstm(b: FragmentBuilder, op: LSTM) -> None:
    if op.zoneout_cell or op.zoneout_hidden or len(b.types) > 3:
        raise NotNative
    positions = op.state_positions(len(b.inputs))
    x, (first_hidden, first_cell) = b.input(0), map(b.input, positions)
    layer = _layer(b, op, positions)
    steps, batch, _, directions, size, width = op.sizes(b.operands)
    y = b.output()
    if op.is_flat(len(b.inputs)):
        y = y.reshaped(steps, batch, directions, width).permuted((0, 2, 1, 3))
    gates, cells = b.temporary((steps, batch, 4 * size)), b.temporary((directions, batch, size))
    unprojected = b.temporary((batch, size))
    copy(b, cells, first_cell)

    def run_direction(direction: int) -> View:
        outputs = y.at(direction, axis=1)
        multiply(
            b, gates, x, _matrix(b, layer.input, direction), Epilogue(layer.bias.at(direction))
        )
        recurrent = _matrix(b, layer.recurrent, direction)
        projection = layer.projection and _matrix(b, layer.projection, direction)

        def step(time: int, previous: View) -> None:
            hidden = unprojected if projection else outputs.at(time)
            finish = Epilogue(residual=gates.at(time))
            multiply(b, gates.at(time), previous, recurrent, finish, turn=time)
            tasks, rows_per_task = b.split(batch, 5 * size)
            b.emit(
                "lstm_cell",
                tasks,
                gates=gates.at(time),
                cell=cells.at(direction),
                hidden=hidden,
                rows=batch,
                size=size,
                hidden_stride=hidden.strides[0],
                rows_per_task=rows_per_task,
            )
            if projection:
                multiply(b, outputs.at(time), hidden, projection, Epilogue())

        return _sweep(b, outputs, first_hidden.at(direction), direction == 1, step)

    last = [run_direction(direction) for direction in range(directions)]
    _give_states(b, last, [cells.at(direction) for direction in range(directions)])


@lowers(GRU, CustomGRU)
def lower_gru(b: FragmentBuilder, op: GRU | CustomGRU) -> None:
    if op.reset_after:
        _lower_gru_that_resets_after(b, op)
        return
    if len(b.inputs) > 5:
        raise NotNative  # It has sequence lengths.
    x, layer = b.input(0), _layer(b, op, (4,))
    (steps, batch, _), (directions, _, size) = x.shape, layer.recurrent.shape
    first = b.dense(b.input(4)).reshaped(directions, batch, size)
    y = b.output().reshaped(steps, directions, batch, size)
    from_input = b.temporary((steps, batch, 3 * size))
    gates = b.temporary((batch, 2 * size))
    recalled, candidate = b.temporary((batch, size)), b.temporary((batch, size))
    gate_rows, candidate_rows = range(2 * size), range(2 * size, 3 * size)
    update, reset = gates.along(1, range(size)), gates.along(1, range(size, 2 * size))

    def run_direction(direction: int) -> View:
        outputs, bias = y.at(direction, axis=1), layer.recurrent_bias.at(direction)
        input_weights = _matrix(b, layer.input, direction)
        multiply(b, from_input, x, input_weights, Epilogue(layer.input_bias.at(direction)))
        gate_weights = _matrix(b, layer.recurrent, direction, gate_rows)
        candidate_weights = _matrix(b, layer.recurrent, direction, candidate_rows)
        gate_bias, candidate_bias = bias.along(0, gate_rows), bias.along(0, candidate_rows)

        def step(time: int, previous: View) -> None:
            given = from_input.at(time)
            finish = Epilogue(gate_bias, given.along(1, gate_rows), _SIGMOID)
            multiply(b, gates, previous, gate_weights, finish, turn=time)
            given = given.along(1, candidate_rows)
            elementwise(b, lib.OPERATION_MULTIPLY, recalled, reset, previous)
            finish = Epilogue(candidate_bias, given, _TANH)
            multiply(b, candidate, recalled, candidate_weights, finish)
            # update * previous + (1 - update) * candidate
            elementwise(b, lib.OPERATION_SUBTRACT, recalled, previous, candidate)
            elementwise(
                b, lib.OPERATION_MULTIPLY_ADD, outputs.at(time), update, recalled, candidate
            )

        return _sweep(b, outputs, first.at(direction), direction == 1, step)

    _give_states(b, [run_direction(direction) for direction in range(directions)])


def _lower_gru_that_resets_after(b: FragmentBuilder, op: GRU | CustomGRU) -> None:
    """All its gates need the state alone, so a step is one product and one cell."""
    position = 5 if isinstance(op, CustomGRU) else 4
    x, layer = b.input(0), _layer(b, op, (position,), data=range(position + 1, len(b.inputs)))
    (steps, batch, _), (directions, _, size) = x.shape, layer.recurrent.shape
    lengths = None
    if len(b.inputs) > position + 1:
        given = index_input(b, position + 1)
        lengths = b.dense(given.reshaped(given.size).broadcast((batch,)))
    y = b.output().reshaped(steps, directions, batch, size)
    states = b.output(1) if len(b.types) > 1 else b.temporary((directions, batch, size))
    from_input, from_state = b.temporary((steps, batch, 3 * size)), b.temporary((batch, 3 * size))
    copy(b, states, b.dense(b.input(position)).reshaped(*states.shape))
    tasks, rows_per_task = b.split(batch, 4 * size)

    def run_direction(direction: int) -> None:
        input_weights = _matrix(b, layer.input, direction)
        multiply(b, from_input, x, input_weights, Epilogue(layer.input_bias.at(direction)))
        recurrent, state = _matrix(b, layer.recurrent, direction), states.at(direction)
        finish = Epilogue(layer.recurrent_bias.at(direction))

        def step(index: int) -> None:
            time = steps - 1 - index if direction else index
            multiply(b, from_state, state, recurrent, finish, turn=index)
            b.emit(
                "gru_cell",
                tasks,
                from_input=from_input.at(time),
                from_state=from_state,
                lengths=lengths,
                state=state,
                out=y.at(time).at(direction),
                rows=batch,
                size=size,
                rows_per_task=rows_per_task,
                time=time,
                steps=steps,
                wide=lengths is not None and lengths.dtype == dtypes.INT64,
            )

        b.loop(steps, step)

    for direction in range(directions):
        run_direction(direction)
