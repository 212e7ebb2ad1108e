"""Recurrent layers as a trainer runs them, and as an export stores them."""

from __future__ import annotations

import numpy as np

from ohai.errors import UnsupportedError
from ohai.graph import Graph, Node, TensorType, Value, dtypes
from ohai.ops.layout import Transpose
from ohai.ops.recurrent import GRU, LSTM
from ohai.ops.recurrent_gradients import (
    GRUGrad,
    LSTMGrad,
    LSTMGradData,
    LSTMGradWeight,
    RecordingGRU,
    RecordingLSTM,
)
from ohai.ops.reshaping import Reshape, Reshaping

_GRU_RECORD = 7  # Among a GRUGrad's inputs.


def state_positions(node: Node) -> tuple[int, ...]:
    """Which of a node's inputs are the initial states of a recurrent layer."""
    if isinstance(node.op, LSTM):
        return node.op.state_positions(len(node.inputs))
    return (4,) if isinstance(node.op, GRU) else ()


def record_passes(graph: Graph) -> None:
    """Let each layer take weights that change, and hand its passes to its gradient."""
    for node in graph.nodes:
        if isinstance(node.op, LSTMGradData):
            _join_halves(graph, node)
    graph.prune()
    for node in graph.nodes:
        if type(node.op) is GRU:
            _record_gru(graph, node)
        elif type(node.op) is LSTM and _is_plain(node, node.op):
            graph.insert(node.replace(op=RecordingLSTM(**node.op.attributes)))
    for node in graph.nodes:
        if isinstance(node.op, LSTMGrad | GRUGrad):
            unread = tuple(at for at, y in enumerate(node.outputs) if not graph.is_used(y))
            graph.insert(node.replace(op=node.op.replace(unread=unread)))


def _is_plain(node: Node, op: LSTM) -> bool:
    return len(node.inputs) < 7 and not (op.proj_size or op.zoneout_cell or op.zoneout_hidden)


def _join_halves(graph: Graph, data: Node) -> None:
    layer = _maker(graph, data.inputs[7]) if len(data.inputs) == 9 else None
    if (
        layer is None
        or type(layer.op) is not LSTM
        or (len(layer.inputs), len(layer.outputs)) != (4, 5)
    ):
        raise UnsupportedError(f"{data} does not read the reserve of an LSTM")
    weight_gradients = [
        value
        for node in graph.nodes
        if isinstance(node.op, LSTMGradWeight) and _maker(graph, node.inputs[-2]) is layer
        for value in node.outputs
    ]
    spares = [Value(f"{data.name}:{index}") for index in range(len(data.outputs), 4)]
    outputs = [*[*data.outputs, *spares][:3], (weight_gradients or spares)[-1]]
    inputs = [*layer.inputs, *layer.outputs[:3], *data.inputs[1:4], layer.outputs[3]]
    attributes = {name: getattr(layer.op, name) for name in data.op.attribute_names}
    graph.insert(Node(LSTMGrad(**attributes), inputs, outputs, data.name))


def _maker(graph: Graph, value: Value) -> Node | None:
    node = graph.producer(value)
    while node and isinstance(node.op, Reshaping):
        node = graph.producer(node.inputs[0])
    return node


def _record_gru(graph: Graph, layer: Node) -> None:
    outputs = list(layer.outputs)
    for node in graph.users(outputs[0]) if len(outputs) == 2 else ():
        if isinstance(node.op, GRUGrad) and node.inputs[_GRU_RECORD:][:1] == layer.outputs[:1]:
            outputs[2:] = outputs[2:] or [Value(f"{layer.name}:record")]
            inputs = list(node.inputs)
            inputs[_GRU_RECORD] = outputs[2]
            graph.insert(node.replace(inputs=inputs))
    graph.insert(layer.replace(op=RecordingGRU(**layer.op.attributes), outputs=outputs))


def unflatten_lstms(network: Graph) -> None:
    """Give each LSTM ONNX's form, in which the quantiser can tell the matrices from the biases."""
    for node in network.nodes:
        op = node.op
        if isinstance(op, LSTM) and len(node.inputs) == 4 and _is_plain(node, op):
            is_described = op.input_size > 0 and op.hidden_size > 0
            if is_described and not any(map(network.is_used, node.outputs[3:])):
                _unflatten(network, node, op)


def _unflatten(graph: Graph, node: Node, op: LSTM) -> None:
    x, h, c, flat = node.inputs
    if flat.data is None:
        return
    sequence, state = (
        TensorType(dtypes.FLOAT32, (1, 1, size)).placeholder()
        for size in (op.input_size, op.hidden_size)
    )
    w, r, *biases, _ = op.weights([sequence, state, state, flat.data])
    arrays = {"input": w, "recurrent": r, "bias": np.concatenate(biases, 1)}
    weights = [graph.constant(data, name=f"{node.name}/{role}") for role, data in arrays.items()]
    y = Value(f"{node.name}/directions")
    graph.insert(Node(op, [x, *weights, h, c], [y, *node.outputs[1:3]], node.name))
    order = graph.constant([0, 2, 1, 3], dtypes.INT32, f"{node.name}/order")
    shape = graph.constant([0, 0, -1], dtypes.INT32, f"{node.name}/shape")
    by_sample = graph.add(Transpose(), y, order, name=f"{node.name}/Transpose")
    graph.insert(Node(Reshape(), [by_sample, shape], node.outputs[:1], f"{node.name}/Reshape"))
