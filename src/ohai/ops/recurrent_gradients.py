"""Gradients of LSTM and GRU layers, and the forms of those layers that record their passes.

A record is [directions, steps + 1, batch, parts * hidden], in the order of the passes. Each row
holds the states before a pass and then that pass's gates; the last holds only the final states.
It saves kernels the forward pass. The gradients' references do without it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ohai.errors import BadAttribute, UnsupportedError
from ohai.graph import Array, Operand, Operator, Shape, TensorType
from ohai.ops.activation import sigmoid
from ohai.ops.losses import require_alike
from ohai.ops.recurrent import GRU, LSTM, Sizes
from ohai.ops.registry import CustomOperator, operator
from ohai.ops.shapes import require_rank

LSTM_PARTS = 6  # h, c, and the input, forget, candidate and output gates.
GRU_PARTS = 5  # h, what is recalled of it, and the update, reset and candidate gates.


def record_shape(y_shape: Shape, parts: int) -> Shape:
    """For a result of [steps, directions, batch, hidden]."""
    steps, directions, batch, hidden = y_shape
    return directions, steps + 1, batch, parts * hidden


class FlatPlaces(NamedTuple):
    """Where one direction's weights start among an LSTM's flat ones."""

    input: int
    recurrent: int
    biases: list[int]


def flat_places(sizes: Sizes, total: int, direction: int) -> FlatPlaces:
    rows = 4 * sizes.hidden
    w, r = rows * sizes.input, rows * sizes.hidden
    matrices = sizes.directions * (w + r)
    count = (total - matrices) // (sizes.directions * rows)
    biases = [matrices + (direction * count + index) * rows for index in range(count)]
    if count == 2:  # This packing keeps each direction's two matrices together.
        return FlatPlaces(direction * (w + r), direction * (w + r) + w, biases)
    return FlatPlaces(direction * w, sizes.directions * w + direction * r, biases)


def _flat_views(flat: Array, sizes: Sizes, direction: int) -> list[Array]:
    """The input weights, the recurrent weights and any biases."""
    rows, places = 4 * sizes.hidden, flat_places(sizes, flat.size, direction)
    pieces = [(places.input, (rows, sizes.input)), (places.recurrent, (rows, sizes.hidden))]
    pieces += [(start, (1, rows)) for start in places.biases]
    return [flat.reshape(-1)[at : at + a * b].reshape(a, b) for at, (a, b) in pieces]


def _in_order(sequence: Array, direction: int) -> Array:
    """A view whose first axis counts a direction's passes."""
    return sequence[::-1] if direction else sequence


def _over_all(left: Array, right: Array) -> Array:
    """The outer products of the rows, summed over time and batch."""
    return np.tensordot(left, right, ((0, 1), (0, 1)))


class RecordingLSTM(LSTM):
    """An LSTM whose weights may change. In MindIR's form, its fourth output is the record."""

    primitive: ClassVar[str] = "LSTM"

    def infer(self, x: Operand, *others: Operand) -> list[TensorType]:
        results = super().infer(x, *others)
        steps, batch, _, directions, hidden, _ = self.sizes((x, *others))
        if len(results) > 3:
            results[3] = x.with_shape(record_shape((steps, directions, batch, hidden), LSTM_PARTS))
        return results

    def reference(self, *inputs: Array) -> list[Array]:
        results = super().reference(*inputs)
        if len(results) > 3:
            sizes = self.sizes(inputs)
            results[3] = np.stack([_lstm_record(inputs, sizes, d) for d in range(sizes.directions)])
        return results


def _lstm_record(inputs: Sequence[Array], sizes: Sizes, direction: int) -> Array:
    x, first_h, first_c, flat = inputs
    w, r, *biases = _flat_views(flat, sizes, direction)
    record = np.zeros((sizes.steps + 1, sizes.batch, LSTM_PARTS * sizes.hidden), x.dtype)
    h, c, admit, retain, candidate, emit = np.split(record, LSTM_PARTS, -1)
    h[0], c[0] = first_h[direction], first_c[direction]
    for k, given in enumerate(_in_order(x, direction) @ w.T + sum(biases)):
        i, f, g, o = np.split(given + h[k] @ r.T, 4, -1)
        admit[k], retain[k], candidate[k], emit[k] = sigmoid(i), sigmoid(f), np.tanh(g), sigmoid(o)
        c[k + 1] = retain[k] * c[k] + admit[k] * candidate[k]
        h[k + 1] = emit[k] * np.tanh(c[k + 1])
    return record


class _LSTMGradient(Operator):
    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    bidirectional: bool = False
    has_bias: bool = False
    input_size: int = 0
    hidden_size: int = 0
    num_layers: int = 0
    num_directions: int = 0
    dropout: float = 0.0
    zoneout_cell: float = 0.0
    zoneout_hidden: float = 0.0


@operator
class LSTMGrad(_LSTMGradient):
    """Of MindIR's form. Gives the gradients of x, of the initial h and c, and of the weights."""

    unread: tuple[int, ...] = ()  # Not in the schema: outputs that a kernel may leave out.

    def forward(self) -> LSTM:
        return LSTM(bidirectional=self.bidirectional)

    def infer(
        self,
        x: Operand,
        h: Operand,
        c: Operand,
        flat: Operand,
        y: Operand,
        last_h: Operand,
        last_c: Operand,
        dy: Operand,
        dh: Operand,
        dc: Operand,
        record: Operand,
    ) -> list[TensorType]:
        if self.zoneout_cell or self.zoneout_hidden:
            raise UnsupportedError("an LSTM with zoneout has no gradient")
        require_alike(self.forward().infer(x, h, c, flat)[0], dy=dy)
        require_alike(h, dh=dh, dc=dc)
        return [x, h, c, flat]

    def reference(self, *inputs: Array) -> list[Array]:
        x, first_h, _, flat = forward_inputs = inputs[:4]
        sizes = self.forward().sizes(forward_inputs)
        dy = inputs[7].reshape(sizes.steps, sizes.batch, sizes.directions, sizes.hidden)
        dh, dc = (last.reshape(first_h.shape).copy() for last in inputs[8:10])
        dx, dflat = np.zeros(x.shape, x.dtype), np.zeros(flat.shape, flat.dtype)
        for d in range(sizes.directions):
            w, r, *_ = _flat_views(flat, sizes, d)
            record = _lstm_record(forward_inputs, sizes, d)
            dgates = _lstm_backwards(record, r, _in_order(dy[:, :, d], d), dh[d], dc[d])
            _in_order(dx, d)[...] += dgates @ w
            dw, dr, *dbiases = _flat_views(dflat, sizes, d)
            dw[...] = _over_all(dgates, _in_order(x, d))
            dr[...] = _over_all(dgates, record[:-1, :, : sizes.hidden])
            for dbias in dbiases:
                dbias[...] = dgates.sum((0, 1))
        return [dx, dh, dc, dflat]


def _lstm_backwards(record: Array, r: Array, dy: Array, dh: Array, dc: Array) -> Array:
    """The gradients of each pass's gates. `dh` and `dc` travel back in place."""
    _, c, admit, retain, candidate, emit = np.split(record, LSTM_PARTS, -1)
    dgates = np.zeros((*dy.shape[:2], len(r)), dy.dtype)
    dadmit, dretain, dcandidate, demit = np.split(dgates, 4, -1)
    for k in reversed(range(len(dy))):
        shown = np.tanh(c[k + 1])
        dh += dy[k]
        dc += dh * emit[k] * (1 - shown**2)
        dadmit[k] = dc * candidate[k] * admit[k] * (1 - admit[k])
        dretain[k] = dc * c[k] * retain[k] * (1 - retain[k])
        dcandidate[k] = dc * admit[k] * (1 - candidate[k] ** 2)
        demit[k] = dh * shown * emit[k] * (1 - emit[k])
        dc *= retain[k]
        dh[...] = dgates[k] @ r
    return dgates


class _HalfOfLSTMGrad(_LSTMGradient):
    """The two halves talk by overwriting the record, so a trainer joins them into one LSTMGrad."""

    def reference(self, *inputs: Array) -> Array:
        raise UnsupportedError("it runs only in a training step, on the reserve of an LSTM")


@operator
class LSTMGradData(_HalfOfLSTMGrad):
    def infer(
        self,
        y: Operand,
        dy: Operand,
        dh: Operand,
        dc: Operand,
        flat: Operand,
        h: Operand,
        c: Operand,
        record: Operand,
        state: Operand,
    ) -> list[TensorType]:
        require_rank(y, 3, "y")
        if self.input_size < 1:
            raise BadAttribute(f"input_size must be at least 1, not {self.input_size}")
        return [y.with_shape((*y.shape[:2], self.input_size)), h, c]


@operator
class LSTMGradWeight(_HalfOfLSTMGrad):
    def infer(
        self, x: Operand, h: Operand, y: Operand, record: Operand, state: Operand
    ) -> TensorType:
        require_rank(x, 3, "the input")
        require_rank(h, 3, "the initial h")
        directions, _, hidden = h.shape
        width = x.shape[2] + hidden + 2 * self.has_bias
        return x.with_shape((directions * 4 * hidden * width, 1, 1))


class RecordingGRU(GRU):
    """A GRU whose weights may change. Its third output is the record."""

    primitive: ClassVar[str] = "GRU"

    def infer(
        self,
        x: Operand,
        w: Operand,
        r: Operand,
        bias: Operand,
        h: Operand,
        lengths: Operand | None = None,
    ) -> list[TensorType]:
        y, last = super().infer(x, w, r, bias, h, lengths)
        return [y, last, y.with_shape(record_shape(y.shape, GRU_PARTS))]

    def reference(
        self, x: Array, w: Array, r: Array, bias: Array, h: Array, lengths: Array | None = None
    ) -> list[Array]:
        results = super().reference(x, w, r, bias, h, lengths)
        passes = (_GRUPasses(self, d, x, w, r, bias, h, lengths) for d in range(len(w)))
        return [*results, np.stack([each.record for each in passes])]


class _GRUPasses:
    """One direction of a GRU, run forwards."""

    def __init__(
        self,
        op: GRU,
        direction: int,
        x: Array,
        w: Array,
        r: Array,
        bias: Array,
        first: Array,
        lengths: Array | None,
    ) -> None:
        steps, batch, size = len(x), x.shape[1], r.shape[2]
        self._resets_after = op.reset_after
        self._r_gates, self._r_candidate = np.split(r[direction], [2 * size])
        times = _in_order(np.arange(steps), direction).reshape(steps, 1, 1)
        self._is_running = times < (steps if lengths is None else lengths.reshape(-1, 1))
        self.record = np.zeros((steps + 1, batch, GRU_PARTS * size), x.dtype)
        h, recalled, update, reset, candidate = np.split(self.record, GRU_PARTS, -1)
        own_bias = bias.reshape(len(w), 6 * size)[direction]
        input_bias, gate_bias, candidate_bias = np.split(own_bias, [3 * size, 5 * size])
        h[0] = first[direction]
        for k, given in enumerate(_in_order(x, direction) @ w[direction].T + input_bias):
            gates = sigmoid(given[:, : 2 * size] + h[k] @ self._r_gates.T + gate_bias)
            update[k], reset[k] = np.split(gates, 2, -1)
            if self._resets_after:
                recalled[k] = h[k] @ self._r_candidate.T + candidate_bias
                share = reset[k] * recalled[k]
            else:
                recalled[k] = reset[k] * h[k]
                share = recalled[k] @ self._r_candidate.T + candidate_bias
            candidate[k] = np.tanh(given[:, 2 * size :] + share)
            advanced = candidate[k] + update[k] * (h[k] - candidate[k])
            h[k + 1] = np.where(self._is_running[k], advanced, h[k])

    def backwards(self, dy: Array, dh: Array) -> tuple[Array, Array, Array]:
        """The gradients of the input's shares, of the state's and of R. `dh` travels in place."""
        h, recalled, update, reset, candidate = np.split(self.record[:-1], GRU_PARTS, -1)
        dupdate, dreset, dcandidate, dshare = np.zeros((4, *dy.shape), dy.dtype)
        for k in reversed(range(len(dy))):
            total = np.where(self._is_running[k], dh + dy[k], 0)
            dupdate[k] = total * (h[k] - candidate[k]) * update[k] * (1 - update[k])
            dcandidate[k] = total * (1 - update[k]) * (1 - candidate[k] ** 2)
            dshare[k] = dcandidate[k] * (reset[k] if self._resets_after else 1)
            back = dshare[k] @ self._r_candidate
            through_reset = dcandidate[k] * recalled[k] if self._resets_after else back * h[k]
            dreset[k] = through_reset * reset[k] * (1 - reset[k])
            earlier = total * update[k] + back * (1 if self._resets_after else reset[k])
            earlier += np.concatenate([dupdate[k], dreset[k]], -1) @ self._r_gates
            np.copyto(dh, earlier, where=self._is_running[k])
        dr = [_over_all(dupdate, h), _over_all(dreset, h)]
        dr.append(_over_all(dshare, h if self._resets_after else recalled))
        dgates, dshares = (np.concatenate([dupdate, dreset, d], -1) for d in (dcandidate, dshare))
        return dgates, dshares, np.concatenate(dr)


@operator
class GRUGrad(CustomOperator):
    """ohai's own: MindSpore Lite has none. Gives the gradients of the first five inputs.

    In a file, `record` is the layer's y. `attr` may hold `linear_before_reset`, as text.
    """

    growth: ClassVar[float] = 2
    kinds: ClassVar[str] = "f"

    unread: tuple[int, ...] = ()  # Not in the file: outputs that a kernel may leave out.

    @staticmethod
    def of(forward: GRU) -> GRUGrad:
        return GRUGrad(attr={"linear_before_reset": b"1" if forward.reset_after else b"0"})

    def forward(self, w_shape: Shape) -> GRU:
        resets_after = self.attr.get("linear_before_reset", b"0") != b"0"
        return GRU(bidirectional=w_shape[:1] == (2,), linear_before_reset=int(resets_after))

    def infer(
        self,
        x: Operand,
        w: Operand,
        r: Operand,
        bias: Operand,
        h: Operand,
        dy: Operand,
        dh: Operand,
        record: Operand,
        lengths: Operand | None = None,
    ) -> list[TensorType]:
        y, _ = self.forward(w.shape).infer(x, w, r, bias, h, lengths)
        require_alike(y, dy=dy)
        require_alike(h, dh=dh)
        return [x, w, r, bias, h]

    def reference(self, *inputs: Array) -> list[Array]:
        x, w, r, bias, h, dy, dh, _, *lengths = inputs
        op = self.forward(w.shape)
        dy, dh = dy.reshape(len(x), *h.shape), dh.reshape(h.shape).copy()
        dx, dw, dr = (np.zeros(like.shape, x.dtype) for like in (x, w, r))
        dbias = np.zeros((len(w), 2, w.shape[1]), x.dtype)
        for d in range(len(w)):
            passes = _GRUPasses(op, d, x, w, r, bias, h, lengths[0] if lengths else None)
            dgates, dshares, dr[d] = passes.backwards(_in_order(dy[:, d], d), dh[d])
            _in_order(dx, d)[...] += dgates @ w[d]
            dw[d] = _over_all(dgates, _in_order(x, d))
            dbias[d] = dgates.sum((0, 1)), dshares.sum((0, 1))
        return [dx, dw, dr, dbias.reshape(bias.shape), dh]
