"""How a file holds weights with a scale for each block, for which its schema has no field.

It holds their bytes and scales as plain constants, and primitives that make floats of them:

    Cast -> Reshape -> FloorDiv -> FloorMod -> SubFusion -> MulFusion -> Reshape

FloorDiv and FloorMod take bytes apart, so 8 bits do without them. `decoded` writes these nodes, and
`recognised` finds them again.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai.graph import Array, Graph, Node, Operator, Shape, TensorType, Value, dtypes
from ohai.ops.arithmetic import FloorDiv, FloorMod, MulFusion, SubFusion
from ohai.ops.fused import own_activation
from ohai.ops.indexing import Gather
from ohai.ops.quantization import DecodeBlocks
from ohai.ops.reshaping import Reshape
from ohai.ops.unary import Cast

_NIBBLE_PLACES = np.array([[1], [16]], np.float32)
_NIBBLE_LEVELS = np.array(16, np.float32)
_FIRST_AXIS = np.zeros(1, np.int32)
_FLOAT32_ID = np.array([dtypes.to_id(dtypes.FLOAT32)], np.int32)


class Blocks(NamedTuple):
    """The constants of a matrix, as `DecodeBlocks` takes them."""

    packed: Value
    scales: Value
    zeros: Value
    bits: int

    @property
    def decoder(self) -> DecodeBlocks:
        assert self.scales.data is not None and self.zeros.data is not None
        return DecodeBlocks(scales=self.scales.data, zeros=self.zeros.data, bits=self.bits)


def stored(name: str, levels: Array, scales: Array, zeros: Array, bits: int) -> Blocks:
    """`levels` is uint8 [rows, blocks, size]. `scales` and `zeros` broadcast to [rows, blocks]."""
    rows, count, size = levels.shape
    is_narrow = bits <= 4 and size % 2 == 0
    if is_narrow:
        levels = levels[..., : size // 2] | levels[..., size // 2 :] << 4

    def for_each_block(parameter: Array) -> Array:
        return np.broadcast_to(parameter, (rows, count)).reshape(rows, count, 1, 1)

    is_shared = (zeros == zeros.flat[0]).all()
    zeros = np.array(zeros.flat[0]) if is_shared else for_each_block(zeros)
    return Blocks(
        Value(name, data=np.ascontiguousarray(levels).reshape(rows, -1)),
        Value(f"{name}/scales", data=_narrowest(for_each_block(scales))),
        Value(f"{name}/zeros", data=_narrowest(zeros)),
        4 if is_narrow else 8,
    )


def _narrowest(parameter: Array) -> Array:
    with np.errstate(over="ignore"):
        halves = parameter.astype(np.float16, order="C")
    return halves if (halves == parameter).all() else parameter.astype(np.float32, order="C")


def decoded(graph: Graph, blocks: Blocks, name: str, rows: Value | None = None) -> Value:
    """Add the nodes that give the matrix, or those of its `rows`, whose rank must be declared."""
    assert blocks.packed.type and blocks.scales.type and blocks.zeros.type
    height, width = blocks.packed.type.shape
    count, per_byte = blocks.scales.type.shape[1], 8 // blocks.bits
    lead = rows.type.shape if rows and rows.type else (height,)

    def add(op: Operator, role: str, shape: Shape, *inputs: Value | Array) -> Value:
        label = f"{name}/{role}"
        values = [x if isinstance(x, Value) else Value(f"{label}/constant", data=x) for x in inputs]
        result = Value(label, TensorType(dtypes.FLOAT32, shape))
        return graph.insert(Node(op, values, [result], label)).outputs[0]

    def reshaped(x: Value, role: str, *shape: int) -> Value:
        target = np.array([0] * len(lead) + [*shape], np.int32)
        return add(Reshape(), role, (*lead, *shape), x, target)

    def looked_up(table: Value, role: str) -> Value:
        if rows is None or not table.type or not table.type.rank:
            return table
        return add(Gather(), role, (*lead, *table.type.shape[1:]), table, rows, _FIRST_AXIS)

    shape = *lead, count, per_byte, width // count
    x = add(Cast(), "bytes", (height, width), blocks.packed, _FLOAT32_ID)  # Phones gather no bytes.
    x = reshaped(looked_up(x, "rows"), "blocks", count, 1, width // count)
    if blocks.bits == 4:
        x = add(FloorDiv(), "shifted", shape, x, _NIBBLE_PLACES)
        x = add(FloorMod(), "levels", shape, x, _NIBBLE_LEVELS)
    x = add(SubFusion(), "centred", shape, x, looked_up(blocks.zeros, "zeros"))
    x = add(MulFusion(), "scaled", shape, x, looked_up(blocks.scales, "scales"))
    return reshaped(x, "matrix", width * per_byte)


def weights_per_byte(graph: Graph, node: Node) -> int:
    """Of its first input, if `node` is where a decoding starts. Otherwise 0."""
    kinds: list[type] = []
    reader: Node | None = node
    while reader and reader.outputs and len(kinds) < 3:
        kinds += [] if isinstance(reader.op, Gather) else [type(reader.op)]
        reader = graph.sole_user(reader.outputs[0])
    return 2 if kinds == [Cast, Reshape, FloorDiv] else int(kinds == [Cast, Reshape, SubFusion])


class _Unlike(Exception):
    """The nodes are not those that `decoded` writes."""


def recognised(graph: Graph, matrix: Value) -> Blocks | None:
    """The blocks from which `graph` decodes this whole matrix, if it does."""

    def inputs(value: Value, kind: type[Operator]) -> tuple[Value, ...]:
        node = graph.producer(value)
        if node is None or type(node.op) is not kind:
            raise _Unlike
        _require(len(node.inputs) == 2 and not own_activation(node.op))
        return node.inputs

    def operand(value: Value, kind: type[Operator], constant: Array) -> Value:
        x, given = inputs(value, kind)
        _require(given.constant is not None and np.array_equal(given.constant, constant))
        return x

    def parameter(value: Value) -> tuple[Value, Shape]:
        value = operand(value, Cast, _FLOAT32_ID) if graph.producer(value) else value
        data = value.constant
        if data is None or data.dtype not in (dtypes.FLOAT16, dtypes.FLOAT32):
            raise _Unlike
        return value, data.shape

    try:
        x, _ = inputs(matrix, Reshape)
        x, scales = inputs(x, MulFusion)
        x, zeros = inputs(x, SubFusion)
        (scales, shape), (zeros, zeros_shape) = parameter(scales), parameter(zeros)
        _require(shape[2:] == (1, 1) and zeros_shape in ((), shape) and 0 not in shape)
        bits = 4 if (node := graph.producer(x)) and isinstance(node.op, FloorMod) else 8
        if bits == 4:
            x = operand(operand(x, FloorMod, _NIBBLE_LEVELS), FloorDiv, _NIBBLE_PLACES)
        packed = operand(inputs(x, Reshape)[0], Cast, _FLOAT32_ID)
        data = packed.constant
        if data is None or data.dtype != dtypes.UINT8 or data.ndim != 2:
            return None
        height, width = data.shape
        _require(height == shape[0] and width and width % shape[1] == 0)
        operand(x, Reshape, np.array([0, shape[1], 1, width // shape[1]]))
        operand(matrix, Reshape, np.array([0, width * 8 // bits]))
    except _Unlike:
        return None
    return Blocks(packed, scales, zeros, bits)


def _require(condition: object) -> None:
    if not condition:
        raise _Unlike
