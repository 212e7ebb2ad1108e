"""Readies the forward pass: float weights with names of their own, and nodes that keep enough."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection, Iterable

from ohai.errors import InputError
from ohai.graph import Array, Format, Graph, Node, QuantType, Value, dtypes
from ohai.ops import activation, arithmetic, normalization
from ohai.ops.attributes import ActivationType
from ohai.ops.dropout import Dropout
from ohai.ops.fused import Layer
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.quantization import DynamicQuant, QuantDTypeCast
from ohai.ops.recurrent import GRU, LSTM
from ohai.ops.unary import Cast
from ohai.passes.editing import bypass
from ohai.support.names import Names
from ohai.support.text import quoted
from ohai.train.derive.backward import fused_activation, varying
from ohai.train.derive.builder import TermBuilder
from ohai.train.derive.recurrent import prepare_layer, use_layers
from ohai.train.derive.registry import RULES
from ohai.train.derive.rules.arithmetic import aligned
from ohai.train.derive.terms import Term
from ohai.train.recurrent import state_positions
from ohai.train.weights import with_float_weights

_MASKED = -1e4
# MindSpore's and PyTorch's default. An inference file's attribute may mean one minus it.
_BATCH_NORM_MOMENTUM = 0.1
_OUTPUTS_NEEDED = {normalization.FusedBatchNorm: 5, normalization.LayerNormFusion: 3, Dropout: 2}
_LISTED_WEIGHTS = 8


def float_network(source: Graph) -> Graph:
    """A clone that computes in float, in which each float constant has a name of its own."""
    graph = with_float_weights(source)
    graph.prune()
    for value in graph.values():
        if value.quantization is not None and value.type is not None:
            value.quantization, value.type = None, value.type.with_dtype(dtypes.FLOAT32)
    for result in [node.outputs[0] for node in graph.nodes if node.outputs]:
        node = graph.producer(result)
        if node and isinstance(node.op, QuantDTypeCast | DynamicQuant):
            bypass(graph, node)
        elif node:
            graph.insert(node.replace(quant_type=QuantType.NONE))
    use_layers(graph)
    _untie_uniform_vectors(graph)
    _name_constants(graph)
    return graph


def _untie_uniform_vectors(graph: Graph) -> None:
    """Exporters store equal constants once, such as the zero biases of an untrained network."""
    seen: set[Value] = set()
    for node in graph.nodes:
        inputs = list(node.inputs)
        for position, value in enumerate(inputs):
            if value in seen and _is_uniform_vector(value.data):
                inputs[position] = value.replace()
            seen.add(value)
        if node.outputs:
            graph.insert(node.replace(inputs=inputs))


def _is_uniform_vector(data: Array | None) -> bool:
    if data is None or data.dtype != dtypes.FLOAT32 or data.ndim != 1:
        return False
    return bool((data == data[:1]).all())


def _name_constants(graph: Graph) -> None:
    names, seen = Names((value.name for value in graph.values()), "."), set[str]()
    for value in graph.values():
        if value.data is None:
            continue
        if not value.name:
            value.name = names.numbered("weight", first=0)
        elif value.name in seen:
            value.name = names.numbered(value.name)
        seen.add(value.name)


def choose_weights(graph: Graph, patterns: Iterable[str] | None) -> list[Value]:
    """All that look like weights, or those named. An exact name may be any float constant's."""
    floats = [v for v in graph.values() if v.data is not None and v.data.dtype == dtypes.FLOAT32]
    weights = [v for v in floats if all(_is_weight_of(graph, node, v) for node in graph.users(v))]
    if patterns is None:
        return weights
    chosen: set[Value] = set()
    for pattern in patterns:
        matches = [value for value in floats if value.name == pattern]
        matches = matches or [v for v in weights if fnmatch.fnmatchcase(v.name, pattern)]
        if not matches:
            last = ", ".join(quoted(value.name) for value in weights[-_LISTED_WEIGHTS:])
            raise InputError(f"no weight is named {quoted(pattern)}; the model's last are {last}")
        chosen.update(matches)
    return [value for value in floats if value in chosen]


def _is_weight_of(graph: Graph, node: Node, constant: Value) -> bool:
    if constant.data is None or constant.data.ndim == 0 or constant.data.size == 0:
        return False
    if not constant.data.any() and _starts_a_sequence(graph, constant):
        return False
    positions = {at for at, value in enumerate(node.inputs) if value is constant}
    if node.op.weight_inputs:
        states = state_positions(node)
        # A layer's own input may be learnt too, as queries are, unless it is a sequence.
        learnt = set(node.op.weight_inputs).difference(states) | (set() if states else {0})
        return positions <= learnt
    if node.op.joins_weights or (0 in positions and _passes_on(node)):
        return constant.data.size > 1 and not _is_mask(constant.data)
    return False


def _passes_on(node: Node) -> bool:
    """Whether its results are its first input's values, and a gradient can come back."""
    has_gradient = RULES.first_for(type(node.op)) is not None
    return has_gradient and (node.op.only_moves or isinstance(node.op, Cast))


def _starts_a_sequence(graph: Graph, value: Value) -> bool:
    """Whether a recurrent layer takes it, perhaps repeated for the batch, as its first state."""
    pending = [value]
    while pending:
        value = pending.pop()
        for node in graph.users(value):
            if any(node.inputs[at] is value for at in state_positions(node)):
                return True
            pending += node.outputs if _passes_on(node) else ()
    return False


def _is_mask(data: Array) -> bool:
    """One that is added to attention scores, or one of zeros and ones that multiplies them."""
    low, high = data.min(), data.max()
    return bool(low <= _MASKED or ((low, high) == (0, 1) and ((data == 0) | (data == 1)).all()))


def prepare_nodes(
    builder: TermBuilder, weights: Collection[Value], freeze_batch_norm: bool
) -> None:
    """Make each node that will be differentiated give what its rule reads."""
    needed = varying(builder, weights)
    trained = set() if freeze_batch_norm else set(weights)
    for node in builder.graph.nodes:
        changed = node
        if isinstance(node.op, normalization.FusedBatchNorm):
            momentum = node.op.momentum if node.op.mode == 1 else _BATCH_NORM_MOMENTUM
            learns = not trained.isdisjoint(node.inputs[1:3])
            changed = node.replace(op=node.op.replace(mode=int(learns), momentum=momentum))
            builder.graph.insert(changed)
        if needed.isdisjoint(node.outputs) or not all(map(builder.knows, node.outputs)):
            continue
        if isinstance(node.op, LSTM | GRU):
            prepare_layer(builder, node)
        elif not _set_constants_apart(builder, changed, needed):
            _keep_enough(builder, changed)


def _set_constants_apart(builder: TermBuilder, node: Node, needed: Collection[Value]) -> bool:
    """A phone copies a layer's bias and a Scale's constants once, and would miss their updates."""
    builder.scope = node.name
    op, inputs = node.op, [builder.term(value) for value in node.inputs]
    if isinstance(op, Layer) and any(value in needed for value in node.inputs[2:]):
        y = _with_bias_apart(builder, node, inputs[2])
    elif isinstance(op, arithmetic.ScaleFusion) and any(v in needed for v in node.inputs[1:]):
        x, *parameters = inputs
        scale, *offset = (term.reshape(aligned(op, x, term)) for term in parameters)
        y = sum(offset, x * scale)
    else:
        return False
    if fused_activation(node) != ActivationType.NO_ACTIVATION:
        y = y.apply(activation.Activation(activation_type=fused_activation(node)))
    builder.put_in_place_of(y, node.outputs[0])
    return True


def _with_bias_apart(builder: TermBuilder, layer: Node, bias: Term) -> Term:
    op = layer.op.replace(activation_type=ActivationType.NO_ACTIVATION)
    op = op.replace(has_bias=False) if isinstance(op, FullConnection) else op
    (y,) = builder.insert(Node(op, layer.inputs[:2], [Value(f"{layer.name}/product")], layer.name))
    if isinstance(op, MatMulFusion) and bias.type.shape != y.type.shape[-1:]:
        return y + bias.reshape(bias.shape[-y.rank :])
    return y.apply(arithmetic.BiasAdd(format=Format.NHWC), bias.reshape((bias.size,)))


def _keep_enough(builder: TermBuilder, node: Node) -> None:
    fused = fused_activation(node)
    missing = range(len(node.outputs), _OUTPUTS_NEEDED.get(type(node.op), 0))
    if missing:
        more = [Value(f"{node.name}:{index}") for index in missing]
        builder.insert(node.replace(outputs=[*node.outputs, *more]))
    elif fused != ActivationType.NO_ACTIVATION and not _may_stay_fused(node):
        linear = node.op.replace(activation_type=ActivationType.NO_ACTIVATION)
        before = Value(f"{node.name}/linear")
        builder.graph.remove(node)
        builder.insert(node.replace(op=linear, outputs=[before]))
        op = activation.Activation(activation_type=fused)
        builder.insert(Node(op, [before], node.outputs, f"{node.name}/activation"))


def _may_stay_fused(node: Node) -> bool:
    """Only a ReLU's gradient can be read off its result, and the L2 norm's rule reads that too."""
    is_relu = fused_activation(node) == ActivationType.RELU
    return is_relu and not isinstance(node.op, normalization.L2NormalizeFusion)
