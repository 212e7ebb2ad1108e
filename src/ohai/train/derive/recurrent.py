"""Gives recurrent layers the forms that have gradients."""

from __future__ import annotations

import numpy as np

from ohai.errors import UnsupportedError
from ohai.graph import Graph, Node, Value
from ohai.ops.control import PartialFusion, Repeat
from ohai.ops.joining import Concat, Stack
from ohai.ops.recurrent import GRU, LSTM, ONNX_PLACES, CustomGRU
from ohai.ops.reshaping import Identity, Reshape, Squeeze, Unsqueeze
from ohai.ops.slicing import ReverseV2, Split, StridedSlice
from ohai.passes.editing import bypass
from ohai.passes.flattening import flatten
from ohai.train.derive.builder import TermBuilder
from ohai.train.derive.terms import Term

_LSTM_OUTPUTS = 5


def use_layers(graph: Graph) -> None:
    """Put a GRU in the place of each loop or Custom node that spells one."""
    flatten(graph, graph)
    if any(isinstance(node.op, PartialFusion | Repeat) for node in graph.nodes):
        raise UnsupportedError(
            "there is no gradient for control flow, other than the loop that spells a GRU"
        )
    graph.subgraphs = []
    for result in [node.outputs[0] for node in graph.nodes if node.outputs]:
        node = graph.producer(result)
        if node and isinstance(node.op, Identity):
            bypass(graph, node)
        elif node and isinstance(node.op, CustomGRU):
            _as_gru(graph, node, node.op)


def _as_gru(graph: Graph, node: Node, op: CustomGRU) -> None:
    stored = [value.data for value in node.inputs[1:5] if value.data is not None]
    if len(stored) == 4 and len(node.inputs) == 6:
        w, r, *biases, _ = op.weights([stored[0], *stored])
        arrays = w, r, np.concatenate(biases, 1)
        weights = [v.replace(data=data) for v, data in zip(node.inputs[1:], arrays, strict=False)]
        shape = graph.constant([1, -1, r.shape[2]], "int32")
        state = graph.add(Reshape(), node.inputs[5], shape, name=f"{node.name}/state")
        y = graph.add(GRU(linear_before_reset=1), node.inputs[0], *weights, state, name=node.name)
        y.name += "/directions"
        graph.insert(Node(Squeeze(axis=(1,)), [y], node.outputs, f"{node.name}/Squeeze"))


def prepare_layer(builder: TermBuilder, node: Node) -> None:
    """A phone differentiates only MindIR's LSTM, and that only in one direction and through y."""
    builder.scope, op = node.name, node.op
    inputs = [builder.term(value) for value in node.inputs]
    if isinstance(op, GRU):
        builder.insert(node.replace(outputs=_filled(node, 2)))
    elif isinstance(op, LSTM) and len(inputs) == 4:
        builder.insert(
            node.replace(op=_described(op, inputs), outputs=_filled(node, _LSTM_OUTPUTS))
        )
    elif isinstance(op, LSTM) and len(inputs) == 6:
        x, w, r, bias, h, c = inputs
        builder.graph.remove(node)
        results = [
            _one_direction(op, direction, [x, _state(h, direction), _state(c, direction), flat])
            for direction, flat in enumerate(_flat_weights(w, r, bias))
        ]
        for old, parts in zip(node.outputs, zip(*results, strict=True), strict=False):
            builder.put_in_place_of(_joined(parts, is_sequence=old is node.outputs[0]), old)


def _joined(directions: tuple[Term, ...], is_sequence: bool) -> Term:
    """A new result, with an axis for the directions where ONNX has it."""
    first, *rest = directions
    if is_sequence:
        return first.apply(Stack(axis=1) if rest else Unsqueeze(axis=(1,)), *rest)
    return (
        first.apply(Concat(axis=0), *rest)
        if rest
        else first.apply(Reshape(), first.builder.ints([0] * 3))
    )


def _filled(node: Node, count: int) -> list[Value]:
    return [*node.outputs, *(Value(f"{node.name}:{i}") for i in range(len(node.outputs), count))]


def _described(op: LSTM, inputs: list[Term]) -> LSTM:
    """The gradient primitives go by these attributes."""
    sizes, flat = op.sizes([term.type for term in inputs]), inputs[3].type
    matrices = sizes.directions * 4 * sizes.hidden * (sizes.input + sizes.hidden)
    return op.replace(
        has_bias=flat.size > matrices,
        input_size=sizes.input,
        hidden_size=sizes.hidden,
        num_layers=1,
        num_directions=sizes.directions,
    )


def _state(state: Term, direction: int) -> Term:
    if state.type.shape[0] == 1:
        return state
    return state.crop((direction, 0, 0), (1, *state.shape[1:]))


def _flat_weights(w: Term, r: Term, bias: Term) -> list[Term]:
    """For each direction: W, R and the two biases, each with its gates in MindIR's order."""
    directions = w.type.shape[0]

    def gates(weights: Term, sets: int) -> list[list[Term]]:
        count = 4 * sets
        split = Split(output_num=count, size_splits=(weights.type.size // count,) * count)
        pieces = w.builder.apply_many(split, [weights.reshape((weights.type.size,))], count)
        return [[pieces[4 * own + place] for place in ONNX_PLACES] for own in range(sets)]

    ws, rs, biases = gates(w, directions), gates(r, directions), gates(bias, 2 * directions)
    joined = (
        w.builder.apply(Concat(axis=0), *ws[d], *rs[d], *biases[2 * d], *biases[2 * d + 1])
        for d in range(directions)
    )
    return [flat.reshape((flat.size, 1, 1)) for flat in joined]


def _one_direction(op: LSTM, direction: int, inputs: list[Term]) -> tuple[Term, Term, Term]:
    builder, backwards = inputs[0].builder, ReverseV2(axis=(0,))
    if direction:
        inputs[0] = inputs[0].apply(backwards)
    op = _described(op.replace(bidirectional=False), inputs)
    y, _, c, *_ = builder.apply_many(op, inputs, _LSTM_OUTPUTS)
    h = y.apply(StridedSlice(end_mask=1), *(builder.ints([n]) for n in (-1, 0, 1)))
    return y.apply(backwards) if direction else y, h, c
