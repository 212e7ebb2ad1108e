"""Writes a source that is quantised already in the file's own forms.

It comes as float operators between Dequantize and Quantize nodes, which is what `normalize` makes
of a file. A node becomes int8 where a phone has the kernel, and otherwise stays between casts.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable

import numpy as np

from ohai.format.parameters import stored_axis
from ohai.graph import Array, DType, Graph, Node, Quantization, QuantType, TensorType, Value, dtypes
from ohai.graph.evaluation import evaluate
from ohai.ops.attributes import ResizeMethod
from ohai.ops.expanding import PadFusion
from ohai.ops.image import Resize
from ohai.ops.indexing import Gather
from ohai.ops.layout import Rearranging, Transpose
from ohai.ops.pooling import MaxPoolFusion
from ohai.ops.quantization import Dequantize, DynamicDequantize, QuantDTypeCast, Quantize
from ohai.ops.reshaping import Reshaping
from ohai.ops.slicing import Slicing
from ohai.passes import zero_rows
from ohai.passes.quantizer.grids import rounded_layer
from ohai.passes.quantizer.int8_support import (
    Role,
    finest_step,
    proved_types,
    role_of,
    takes_channel_scales,
)
from ohai.passes.quantizer.weights import is_weight

_UINT8_SHIFT = 128


def drop_idle_roundings(graph: Graph) -> None:
    """What was only moved is on its grid still. Without the two nodes, padding can join a layer."""
    grids: dict[Value, Quantize] = {}
    for node in graph.nodes:
        op, result = node.op, node.outputs[:1]
        if isinstance(op, Dequantize) and (q := node.inputs[0]).type is not None:
            source = graph.producer(q)
            grid = Quantize(quantization=op.quantization, dtype=q.type.dtype)
            before = source.inputs[0] if source and _is_same(source.op, grid) else None
            if before and _is_same(grids.get(before), grid) and not graph.returns(result[0]):
                graph.substitute({result[0]: before})
            grids[result[0]] = grid
        elif only_selects(node) and node.inputs[0] in grids:
            grids.update(dict.fromkeys(node.outputs, grids[node.inputs[0]]))
    if grids:
        graph.prune()


def store_quantized(graph: Graph) -> None:
    """In place. An integer tensor that a run computes must be read on the grid it is made on."""
    if not any(
        isinstance(node.op, Dequantize | Quantize | DynamicDequantize) for node in graph.nodes
    ):
        return
    _make_signed(graph)
    storer = _Storer(graph, _fold_weights(graph))
    for node in graph.nodes:
        storer.store(node)
    graph.prune()


def share_quantized(graph: Graph) -> None:
    """Weights that several nodes or branches read are stored once."""
    known: dict[Hashable, Value] = {}
    for part in graph.parts:
        twins = {}
        for value in part.values():
            data, grid = value.constant, value.quantization
            if data is not None and grid is not None and not part.returns(value):
                arrays = np.ascontiguousarray(data), grid.scale, grid.zero_point
                content = (hashlib.sha256(array.data).digest() for array in arrays)
                key = data.dtype, data.shape, grid.axis, grid.bits, *content
                twins[value] = known.setdefault(key, value)
        part.substitute({value: twin for value, twin in twins.items() if twin is not value})


def _is_same(op: object, grid: Quantize) -> bool:
    return (
        isinstance(op, Quantize)
        and op.dtype == grid.dtype
        and _are_alike(op.quantization, grid.quantization)
    )


def _are_alike(a: Quantization | None, b: Quantization | None) -> bool:
    if a is None or b is None or a.per_channel or b.per_channel:
        return False
    return bool(a.scale == b.scale and a.zero_point == b.zero_point)


def only_selects(node: Node) -> bool:
    """Whether each result is an element of the first input, or zero."""
    op = node.op
    if isinstance(op, PadFusion):
        return len(node.inputs) < 3 and not op.constant_value
    if isinstance(op, Resize):
        return op.method == ResizeMethod.NEAREST
    if isinstance(op, MaxPoolFusion):
        return not op.activation_type
    return isinstance(op, Reshaping | Rearranging | Slicing)


def _cast(source: Value, target: Value, name: str) -> Node:
    axis = source.quantization.axis if source.quantization else 0
    src_t, dst_t = (dtypes.to_id(_dtype(value)) for value in (source, target))
    return Node(QuantDTypeCast(src_t=src_t, dst_t=dst_t, axis=axis), [source], [target], name)


def _make_signed(graph: Graph) -> None:
    """Kernels take int8, so uint8 is left only at the model's ends. Each tensor gets its grid."""
    signed: dict[Value, Value] = {}
    for node in graph.nodes:
        op = node.op
        if not isinstance(op, Dequantize | Quantize):
            continue
        q = node.outputs[0] if isinstance(op, Quantize) else node.inputs[0]
        if q.data is not None:  # Equal constants are shared, whatever their grids.
            held = q.replace(quantization=op.quantization)
            held = _signed_twin(held) if _dtype(q) == dtypes.UINT8 else held
            graph.insert(node.replace(op=op.replace(quantization=held.quantization), inputs=[held]))
            continue
        q.quantization = op.quantization
        if _dtype(q) != dtypes.UINT8:
            continue
        if q not in signed:
            signed[q] = _signed_twin(q)
            ends = (signed[q], q) if isinstance(op, Quantize) else (q, signed[q])
            graph.insert(_cast(*ends, f"{q.name}:to_{_dtype(ends[1]).name}"))
        op = op.replace(quantization=signed[q].quantization)
        if isinstance(op, Quantize):
            graph.insert(node.replace(op=op.replace(dtype=dtypes.INT8), outputs=[signed[q]]))
        else:
            graph.insert(node.replace(op=op, inputs=[signed[q]]))


def _signed_twin(q: Value) -> Value:
    assert q.quantization is not None
    grid = q.quantization._replace(zero_point=q.quantization.zero_point - _UINT8_SHIFT)
    data = None if q.data is None else np.asarray(q.data ^ _UINT8_SHIFT).astype(np.int8)
    return q.replace(type=q.type and q.type.with_dtype(dtypes.INT8), data=data, quantization=grid)


def _fold_weights(graph: Graph) -> dict[Value, Value]:
    """Make each quantised constant a float one. Gives the integers that hold each of those."""
    integers: dict[Value, Value] = {}
    for result in [node.outputs[0] for node in graph.nodes if node.outputs]:
        node = graph.producer(result)
        if node is None or graph.returns(result) or any(v.data is None for v in node.inputs):
            continue
        if isinstance(node.op, Dequantize):
            held: Value | None = node.inputs[0]
        elif isinstance(node.op, Transpose | Reshaping) and node.inputs[0] in integers:
            held = _moved(node, integers[node.inputs[0]])
        else:
            continue
        if held is not None and held.quantization is not None and held.data is not None:
            real = Value(held.name, data=held.quantization.dequantize(held.data))
            integers[real] = held
            graph.substitute({result: real})
            graph.remove(node)
    return integers


def _moved(node: Node, held: Value) -> Value | None:
    """The integers after `node`. None if their channels no longer lie along one axis."""
    assert held.data is not None and held.quantization is not None
    grid, parameters = held.quantization, [v.data for v in node.inputs[1:] if v.data is not None]

    def move(array: Array) -> Array:
        return np.asarray(evaluate(node, [array, *parameters])[0])

    data = np.array(move(held.data), order="C")
    if not grid.per_channel:
        return held.replace(data=data)
    numbers = np.arange(grid.scale.size, dtype=np.int32)
    channels = move(np.broadcast_to(grid.along_axis(numbers, held.data.ndim), held.data.shape))
    for axis, size in enumerate(data.shape):
        there = grid._replace(axis=axis)
        if size == numbers.size and (channels == there.along_axis(numbers, data.ndim)).all():
            return held.replace(data=data, quantization=there)
    return None


class _Storer:
    """Gives every tensor both its forms. The casts that nothing reads are pruned afterwards."""

    def __init__(self, graph: Graph, weights: dict[Value, Value]) -> None:
        self._graph = graph
        self._types = proved_types(graph)
        # The integers that hold each real tensor, where there are any.
        self._integers = weights
        self._targets = self._find_targets()
        # For each tensor that is rounded to its own range, its int8 with the row of zeros.
        self._dynamic: dict[Value, Value] = {}

    def store(self, node: Node) -> None:
        if node not in self._graph:  # A Quantize whose result the node before it now gives.
            return
        if isinstance(node.op, Dequantize):
            self._integers[node.outputs[0]] = node.inputs[0]
        if isinstance(node.op, Dequantize | Quantize):
            self._graph.insert(_cast(node.inputs[0], node.outputs[0], node.name))
        elif isinstance(node.op, DynamicDequantize):
            self._store_dynamic_range(node)
        elif not (
            self._store_in_int8(node) or self._store_dynamic(node) or self._store_look_up(node)
        ):
            self._store_in_float(node)

    def _find_targets(self) -> dict[Value, Value]:
        """For a result that is of no use until it is rounded, the integers that it may go to."""
        graph = self._graph
        targets: dict[Value, Value] = {}
        for node in reversed(graph.nodes):
            if isinstance(node.op, Quantize):
                target = node.outputs[0]
            elif (
                self._moves_in_int8(node) and len(node.outputs) == 1 and node.outputs[0] in targets
            ):
                target = _twin(node.inputs[0], targets[node.outputs[0]])
            else:
                continue
            if graph.sole_user(node.inputs[0]) is node and _is_int8(target):
                targets[node.inputs[0]] = target
        return targets

    def _moves_in_int8(self, node: Node) -> bool:
        return only_selects(node) and role_of(node, self._types) == Role.MOVES

    def _store_in_int8(self, node: Node) -> bool:
        role = role_of(node, self._types)
        inputs = self._int8_inputs(node, role)
        if inputs is None:
            return False
        outputs = [self._int8_output(node, role, inputs[0], value) for value in node.outputs]
        results = [value for value in outputs if value is not None]
        if len(results) < len(outputs):
            return False
        self._graph.remove(node)
        self._graph.insert(node.replace(inputs=inputs, outputs=results, quant_type=QuantType.ALL))
        for real, q in zip(node.outputs, results, strict=True):
            self._integers[real] = q
            self._graph.insert(_cast(q, real, f"{q.name}:to_float32"))
        return True

    def _int8_inputs(self, node: Node, role: Role) -> list[Value] | None:
        count = {Role.FLOAT: 0, Role.MOVES: 1, Role.WEIGHTED: 2}.get(role, len(node.inputs))
        held = [q for x in node.inputs[:count] if (q := self._integers.get(x)) and _is_int8(q)]
        if not count or len(held) < count or all(q.data is not None for q in held):
            return None
        if role == Role.WEIGHTED:
            return self._layer_inputs(node, *held)
        return None if any(map(_is_per_channel, held)) else [*held, *node.inputs[count:]]

    def _layer_inputs(self, node: Node, x: Value, weights: Value) -> list[Value] | None:
        assert x.quantization is not None and weights.quantization is not None
        grid, (_, _, *biases) = weights.quantization, node.inputs
        if grid.per_channel and not (
            _has_stored_axis(node, 1, weights) and takes_channel_scales(node)
        ):
            return None
        if any(bias.data is None or grid.scale.size not in (1, bias.data.size) for bias in biases):
            return None
        # A phone unpacks weights of fewer bits only for its float kernels.
        q, *biases = rounded_layer(node.inputs[1:], grid._replace(bits=8), x.quantization)
        is_unchanged = (
            grid.bits == 8 and q.quantization and (q.quantization.scale == grid.scale).all()
        )
        return [x, weights if is_unchanged else q, *biases]  # Layers may share their weights.

    def _int8_output(self, node: Node, role: Role, x: Value, result: Value) -> Value | None:
        target = self._targets.get(result)
        grid = target.quantization if target else None
        if grid and x.quantization and grid.scale < finest_step(node, x.quantization):
            return None
        if role != Role.MOVES or (target and _are_alike(target.quantization, x.quantization)):
            return target
        return _twin(result, x) if only_selects(node) else None

    def _store_dynamic_range(self, node: Node) -> None:
        source = self._graph.producer(node.inputs[0])
        assert source is not None
        q = self._dynamic[node.outputs[0]] = zero_rows.quantized_with_row(self._graph, source)
        zero_rows.insert_less_row(self._graph, _cast(q, node.outputs[0], node.name))

    def _store_dynamic(self, node: Node) -> bool:
        """A product of int8 weights with a tensor that is rounded to its own range."""
        if not zero_rows.takes_row(node) or node.inputs[0] not in self._dynamic:
            return False
        x, real, *bias = node.inputs
        weights = self._stored_weight(node, 1)
        if weights.quantization is None or not _is_int8(weights) or real.data is None:
            return False
        zero_points = weights.quantization.zero_point
        if (zero_points != zero_points[0]).any():  # A phone would take the first for them all.
            return False
        if node.op.attributes["activation_type"] or any(value.data is None for value in bias):
            return False
        inputs = [self._dynamic[x], weights, *bias]
        zero_rows.insert_less_row(
            self._graph, node.replace(inputs=inputs, quant_type=QuantType.DYNAMIC)
        )
        return True

    def _store_look_up(self, node: Node) -> bool:
        """Only the rows that are picked from a table of int8 are made floats."""
        if not isinstance(node.op, Gather) or not _is_int8(table := self._stored_weight(node, 0)):
            return False
        if table.quantization is None:
            return False
        (real,), inputs = node.outputs, [table, *node.inputs[1:]]
        if table.quantization.per_channel:
            self._graph.insert(node.replace(inputs=inputs, quant_type=QuantType.DYNAMIC))
            return True
        q = self._integers[real] = _twin(real, table)
        self._graph.insert(_cast(q, real, f"{q.name}:to_float32"))
        self._graph.insert(node.replace(inputs=inputs, outputs=[q], quant_type=QuantType.ALL))
        return True

    def _store_in_float(self, node: Node) -> None:
        inputs = [self._stored_weight(node, position) for position in range(len(node.inputs))]
        if tuple(inputs) != node.inputs:
            self._graph.insert(node.replace(inputs=inputs, quant_type=QuantType.WEIGHT))
        x = self._integers.get(node.inputs[0]) if only_selects(node) else None
        if x is not None and not _is_per_channel(x):
            for real in node.outputs:
                q = self._integers[real] = _twin(real, x)
                self._graph.insert(_cast(real, q, f"{real.name}:to_{_dtype(q).name}"))

    def _stored_weight(self, node: Node, position: int) -> Value:
        real = node.inputs[position]
        q = self._integers.get(real)
        if q is None or real.data is None or not is_weight(node, position):
            return real
        is_storable = _dtype(q).itemsize <= 2 and _has_stored_axis(node, position, q)
        return q if is_storable else real


def _dtype(value: Value) -> DType:
    return value.type.dtype if value.type else dtypes.FLOAT32


def _is_int8(q: Value) -> bool:
    return _dtype(q) == dtypes.INT8


def _is_per_channel(q: Value) -> bool:
    return q.quantization is not None and q.quantization.per_channel


def _has_stored_axis(node: Node, position: int, q: Value) -> bool:
    """A file leaves a weight's channel axis to the node that reads it."""
    assert q.quantization is not None and q.data is not None
    return not _is_per_channel(q) or q.quantization.axis == stored_axis(
        node, position, q.data.shape
    )


def _twin(real: Value, like: Value) -> Value:
    """Integers for `real`, on the grid of `like`."""
    shape = real.type.shape if real.type else ()
    return real.replace(type=TensorType(_dtype(like), shape), quantization=like.quantization)
