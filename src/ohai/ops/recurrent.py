"""LSTM and GRU layers over `x` [steps, batch, input], in one or two directions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ohai.errors import ModelError, RunError, ShapeError
from ohai.graph import Array, Node, Operand, Operator, Shape, TensorType
from ohai.graph.evaluation import checked_type
from ohai.ops.activation import sigmoid
from ohai.ops.registry import CustomOperator, operator
from ohai.ops.shapes import (
    require_integers,
    require_rank,
    require_same_dtype,
    require_shape,
    require_size,
)
from ohai.support.text import dims

# Where ONNX's gates lie among PyTorch's: i, o, f, c in i, f, c, o; and z, r, n in r, z, n.
_LSTM_GATES = [0, 3, 1, 2]
_GRU_GATES = [1, 0, 2]
# Where an LSTM's input, forget, candidate and output gates lie, in MindIR's weights and in ONNX's.
FLAT_PLACES, ONNX_PLACES = (0, 1, 2, 3), (0, 2, 3, 1)


class Weights(NamedTuple):
    """A layer's weights in ONNX's arrangement: gates i, o, f, c for LSTM and z, r, n for GRU."""

    input: Array  # [directions, gates * hidden, input]
    recurrent: Array  # [directions, gates * hidden, width of the output]
    input_bias: Array  # [directions, gates * hidden]
    recurrent_bias: Array  # [directions, gates * hidden]
    projection: Array | None = None  # [directions, width of the output, hidden]


class Sizes(NamedTuple):
    steps: int
    batch: int
    input: int
    directions: int
    hidden: int
    output: int  # Differs from `hidden` only with a projection.


def _reorder(gates: Array, order: list[int]) -> Array:
    """`gates` [directions, gates * hidden, ...] with its gates in `order`."""
    pieces = np.split(gates, len(order), axis=1)
    return np.concatenate([pieces[gate] for gate in order], axis=1)


def _cut(flat: Array, *shapes: Shape) -> list[Array]:
    """Consecutive pieces of the last axis, each reshaped to one of `shapes`."""
    pieces, start = [], 0
    for shape in shapes:
        end = start + int(np.prod(shape[flat.ndim - 1 :]))
        pieces.append(flat[..., start:end].reshape(shape))
        start = end
    return pieces


def _input_gates(x: Array, weights: Weights, direction: int) -> Array:
    """The input's part of every step's gates, as one product."""
    steps, batch, width = x.shape
    gates = x.reshape(steps * batch, width) @ weights.input[direction].T
    return np.reshape(gates + weights.input_bias[direction], (steps, batch, gates.shape[1]))


def _step_order(y: Array, direction: int) -> range:
    steps = range(len(y) if y.size else 0)
    return steps[::-1] if direction else steps


def _require_onnx_weights(sizes: Sizes, gates: int, w: Operand, r: Operand, bias: Operand) -> None:
    rows = gates * sizes.hidden
    require_shape(w, (sizes.directions, rows, sizes.input), "the input weights")
    require_shape(r, (sizes.directions, rows, sizes.output), "the recurrent weights")
    require_size(bias, sizes.directions * 2 * rows, "the bias")
    checked_type(w.with_shape((sizes.steps, sizes.batch, rows)))


def _step_flops(x: TensorType, matrices: Sequence[TensorType]) -> int:
    return 2 * math.prod(x.shape[:2]) * sum(matrix.size for matrix in matrices)


def _onnx_weights(w: Array, r: Array, bias: Array, projection: Array | None = None) -> Weights:
    halves = bias.reshape(len(w), 2, w.shape[1])
    return Weights(w, r, halves[:, 0], halves[:, 1], projection)


@operator
class LSTM(Operator):
    """Gives y and the last h and c. It has two forms, told apart by the number of inputs.

    ONNX's takes (x, W, R, bias, h, c, [projection]), and y is [steps, directions, batch, output].
    MindIR's takes (x, h, c, flat weights), and y is [steps, batch, directions * output].
    """

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2, 3, 6)  # Less the `state_positions`.

    bidirectional: bool = False
    has_bias: bool = False  # This and the sizes are often unset: the inputs decide.
    input_size: int = 0
    hidden_size: int = 0
    num_layers: int = 0
    num_directions: int = 0
    dropout: float = 0.0
    zoneout_cell: float = 0.0
    zoneout_hidden: float = 0.0
    proj_size: int = 0

    @staticmethod
    def is_flat(input_count: int) -> bool:
        """Whether this is MindIR's form."""
        return input_count == 4

    def state_positions(self, input_count: int) -> tuple[int, int]:
        """Which inputs are the initial h and c."""
        return (1, 2) if self.is_flat(input_count) else (4, 5)

    def sizes(self, inputs: Sequence[TensorType | Array]) -> Sizes:
        h, c = (inputs[position].shape for position in self.state_positions(len(inputs)))
        steps, batch, width = inputs[0].shape
        return Sizes(steps, batch, width, 2 if self.bidirectional else 1, c[-1], h[-1])

    def weights(self, inputs: Sequence[Array]) -> Weights:
        """Of `x` and the states only the shapes are read, so placeholders will do."""
        if self.is_flat(len(inputs)):
            return self._unpack(inputs[3].ravel(), self.sizes(inputs))
        return _onnx_weights(*inputs[1:4], *inputs[6:])

    def infer(self, x: Operand, *others: Operand) -> list[TensorType]:
        inputs = (x, *others)
        if len(inputs) not in (4, 6, 7):
            raise ModelError(f"it has {len(inputs)} inputs and takes 4, 6 or 7")
        require_same_dtype(*inputs)
        h, c = (inputs[position] for position in self.state_positions(len(inputs)))
        for operand, role in ((x, "the input"), (h, "the initial h"), (c, "the initial c")):
            require_rank(operand, 3, role)
        steps, batch, _, directions, hidden, output = sizes = self.sizes(inputs)
        projected = self.proj_size > 0 if self.is_flat(len(inputs)) else len(inputs) == 7
        require_shape(h, (directions, batch, output if projected else hidden), "the initial h")
        require_shape(c, (directions, batch, hidden), "the initial c")
        if self.is_flat(len(inputs)):
            self._bias_count(inputs[3].size, sizes)
            checked_type(x.with_shape((steps, batch, 4 * hidden)))
            scratch = x.with_shape((1,))  # Training graphs name two outputs that hold nothing.
            return [x.with_shape((steps, batch, directions * output)), h, c, scratch, scratch]
        _require_onnx_weights(sizes, 4, *inputs[1:4])
        if projected:
            require_shape(inputs[6], (directions, output, hidden), "the projection")
        return [x.with_shape((steps, directions, batch, output)), h, c]

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return _step_flops(inputs[0], inputs[3:] if self.is_flat(len(inputs)) else inputs[1:3])

    def reference(self, *inputs: Array) -> list[Array]:
        x, weights = inputs[0], self.weights(inputs)
        steps, batch, _, directions, _, output = self.sizes(inputs)
        h, c = (inputs[position].copy() for position in self.state_positions(len(inputs)))
        y = np.empty((steps, directions, batch, output), x.dtype)
        for direction in range(directions):
            self._sweep(x, weights, direction, y[:, direction], h[direction], c[direction])
        if not self.is_flat(len(inputs)):
            return [y, h, c]
        scratch = np.zeros(1, x.dtype)
        return [y.swapaxes(1, 2).reshape(steps, batch, directions * output), h, c, scratch, scratch]

    def _sweep(
        self, x: Array, weights: Weights, direction: int, y: Array, h: Array, c: Array
    ) -> None:
        """Fill `y` and advance `h` and `c` in place."""
        hidden = c.shape[1]
        from_input = _input_gates(x, weights, direction) + weights.recurrent_bias[direction]
        for step in _step_order(y, direction):
            gates = from_input[step] + h @ weights.recurrent[direction].T
            admit, emit, retain = np.split(sigmoid(gates[:, : 3 * hidden]), 3, axis=1)
            new_c = retain * c + admit * np.tanh(gates[:, 3 * hidden :])
            new_h = emit * np.tanh(new_c)
            if weights.projection is not None:
                new_h = new_h @ weights.projection[direction].T
            y[step] = new_h
            h[...] = _zoneout(h, new_h, self.zoneout_hidden)
            c[...] = _zoneout(c, new_c, self.zoneout_cell)

    def _bias_count(self, total: int, sizes: Sizes) -> int:
        """How many biases each direction has, if the flat weights hold `total` values."""
        rows = sizes.directions * 4 * sizes.hidden
        matrices = rows * (sizes.input + sizes.output)
        if self.proj_size > 0:
            matrices += sizes.directions * sizes.output * sizes.hidden
        totals = [matrices + count * rows for count in range(3)]
        if total not in totals:
            raise ShapeError(
                f"the flat weights must hold one of {dims(totals)} values, not {total}"
            )
        return totals.index(total)

    def _unpack(self, flat: Array, sizes: Sizes) -> Weights:
        directions, rows = sizes.directions, 4 * sizes.hidden
        count = self._bias_count(flat.size, sizes)
        w_shape, r_shape = (directions, rows, sizes.input), (directions, rows, sizes.output)
        matrices, projection, biases = _cut(
            flat,
            (directions * rows * (sizes.input + sizes.output),),
            (directions, sizes.output if self.proj_size > 0 else 0, sizes.hidden),
            (directions, count, rows),
        )
        if count == 2:  # This packing keeps each direction's two matrices together.
            matrices = matrices.reshape(directions, matrices.size // directions)
        w, r = _cut(matrices, w_shape, r_shape)
        both = np.zeros((directions, 2, rows), flat.dtype)
        both[:, :count] = biases
        w, r, first, second = (_reorder(a, _LSTM_GATES) for a in (w, r, both[:, 0], both[:, 1]))
        return Weights(w, r, first, second, projection if self.proj_size > 0 else None)


def _zoneout(old: Array, new: Array, rate: float) -> Array:
    return rate * old + (1 - rate) * new if rate else new


def _run_gru(
    x: Array, weights: Weights, h: Array, reset_after: bool, lengths: Array | None = None
) -> list[Array]:
    h = h.copy()
    directions, batch, hidden = h.shape
    y = np.zeros((len(x), directions, batch, hidden), x.dtype)
    for direction, state in enumerate(h):
        from_input = _input_gates(x, weights, direction)
        r_gates, r_candidate = np.split(weights.recurrent[direction], [2 * hidden])
        bias_gates, bias_candidate = np.split(weights.recurrent_bias[direction], [2 * hidden])
        for step in _step_order(y, direction):
            gates = sigmoid(from_input[step, :, : 2 * hidden] + state @ r_gates.T + bias_gates)
            update, reset = gates[:, :hidden], gates[:, hidden:]
            if reset_after:
                recalled = reset * (state @ r_candidate.T + bias_candidate)
            else:
                recalled = (reset * state) @ r_candidate.T + bias_candidate
            candidate = np.tanh(from_input[step, :, 2 * hidden :] + recalled)
            new_state = update * state + (1 - update) * candidate
            running = True if lengths is None else step < lengths.reshape(-1, 1)
            np.copyto(state, new_state, where=running)
            np.copyto(y[step, direction], new_state, where=running)
    return [y, h]


@operator
class GRU(Operator):
    """ONNX's layer. Gives y [steps, directions, batch, hidden] and the last h.

    A sequence stops at its length, which is one for all or one each; y is zero from there on.
    """

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2, 3)

    bidirectional: bool = False
    linear_before_reset: int = 0  # Only OpenHarmony's newest runtime reads this.

    @property
    def reset_after(self) -> bool:
        """Whether the reset gate applies after the recurrent product, rather than to h before."""
        return bool(self.linear_before_reset)

    def weights(self, inputs: Sequence[Array]) -> Weights:
        return _onnx_weights(*inputs[1:4])

    def infer(
        self,
        x: Operand,
        w: Operand,
        r: Operand,
        bias: Operand,
        h: Operand,
        lengths: Operand | None = None,
    ) -> list[TensorType]:
        require_same_dtype(x, w, r, bias, h)
        require_rank(x, 3, "the input")
        require_rank(r, 3, "the recurrent weights")
        steps, batch, width = x.shape
        directions, hidden = 2 if self.bidirectional else 1, r.shape[2]
        _require_onnx_weights(Sizes(steps, batch, width, directions, hidden, hidden), 3, w, r, bias)
        require_shape(h, (directions, batch, hidden), "the initial h")
        if lengths is not None:
            require_integers(lengths, "the lengths")
            require_size(lengths, 1 if lengths.size == 1 else batch, "the lengths")
        return [x.with_shape((steps, directions, batch, hidden)), h]

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return _step_flops(inputs[0], inputs[1:3])

    def reference(
        self, x: Array, w: Array, r: Array, bias: Array, h: Array, lengths: Array | None = None
    ) -> list[Array]:
        if lengths is not None and (wrong := lengths[(lengths < 0) | (lengths > len(x))]).size:
            raise RunError(f"length {wrong[0]} is outside the {len(x)} steps of the input")
        return _run_gru(x, _onnx_weights(w, r, bias), h, self.reset_after, lengths)


@operator
class CustomGRU(CustomOperator):
    """PyTorch's form, in one direction. Gives y [steps, batch, hidden]."""

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"
    reset_after: ClassVar[bool] = True
    weight_inputs: ClassVar[tuple[int, ...]] = (1, 2, 3, 4)

    def weights(self, inputs: Sequence[Array]) -> Weights:
        w, r, w_bias, r_bias = inputs[1:5]
        parts = w, r, w_bias.ravel(), r_bias.ravel()
        return Weights(*(_reorder(part[None], _GRU_GATES) for part in parts))

    def infer(
        self, x: Operand, w: Operand, r: Operand, w_bias: Operand, r_bias: Operand, h: Operand
    ) -> TensorType:
        require_same_dtype(x, w, r, w_bias, r_bias, h)
        require_rank(x, 3, "the input")
        require_rank(r, 2, "the recurrent weights")
        steps, batch, width = x.shape
        hidden = r.shape[1]
        require_shape(w, (3 * hidden, width), "the input weights")
        require_shape(r, (3 * hidden, hidden), "the recurrent weights")
        require_size(w_bias, 3 * hidden, "the input bias")
        require_size(r_bias, 3 * hidden, "the recurrent bias")
        require_size(h, batch * hidden, "the initial h")
        return x.with_shape((steps, batch, hidden))

    def flops(self, inputs: Sequence[TensorType], result: TensorType) -> int:
        return _step_flops(inputs[0], inputs[1:3])

    def reference(self, *inputs: Array) -> Array:
        x, h = inputs[0], inputs[5].reshape(1, inputs[0].shape[1], inputs[2].shape[1])
        return _run_gru(x, self.weights(inputs), h, self.reset_after)[0][:, 0]


def with_units(node: Node, units: int) -> Node:
    """A layer in ONNX's form, with its constant weights cut or padded with zeros to `units`."""
    x, w, r, bias, *states = node.inputs
    assert w.data is not None and r.data is not None and bias.data is not None
    old = r.data.shape[2]

    def resized(data: Array, axis: int) -> Array:
        by_gate = data.reshape(*data.shape[:axis], -1, old, *data.shape[axis + 1 :])
        widths = [(0, max(0, units - old) * (at == axis + 1)) for at in range(by_gate.ndim)]
        kept = np.pad(by_gate, widths).take(range(units), axis + 1)
        return kept.reshape(*data.shape[:axis], -1, *data.shape[axis + 1 :])

    arrays = resized(w.data, 1), resized(resized(r.data, 1), 2), resized(bias.data, 1)
    weights = (value.replace(data=data) for value, data in zip((w, r, bias), arrays, strict=True))
    op = node.op.replace(hidden_size=units) if isinstance(node.op, LSTM) else node.op
    return node.replace(op=op, inputs=[x, *weights, *states])
