"""Keeps large 4-bit, int8 and float16 weights as stored, where reading them bounds a run."""

from __future__ import annotations

import numpy as np

from ohai.format import blocks
from ohai.graph import Graph, Node, Operator, Value, dtypes
from ohai.ops.arithmetic import AddFusion, MulFusion
from ohai.ops.fused import Fused, Widen
from ohai.ops.indexing import Gather
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.quantization import Dequantize
from ohai.ops.unary import Cast
from ohai.passes.rewriting import Site

# Smaller matrices stay in the cache anyway, and are quicker as floats.
LEAST_ELEMENTS = 1 << 16
# Kernels read this many bytes of a block at a time.
_BLOCK_MULTIPLE = 8


def keep_matrix_compact(site: Site, node: Node) -> Node | None:
    core = node.op
    if not isinstance(core, MatMulFusion | FullConnection) or not 2 <= len(node.inputs) <= 3:
        return None
    x, matrix, *bias = node.inputs
    transposed = isinstance(core, FullConnection) or core.transpose_b
    stored = _stored_matrix(site, matrix, axis=0 if transposed else 1)
    if stored is not None:
        found = _as_blocks(*stored, transposed)
    else:
        found = blocks.recognised(site.graph, matrix) if transposed else None
    if found is not None and _suit_kernels(found):
        stored = found.packed, found.decoder
        core = core if transposed else core.replace(transpose_b=True)
    if stored is None:
        return None
    return node.replace(op=Fused(core=core, decode=stored[1]), inputs=[x, stored[0], *bias])


def _as_blocks(matrix: Value, decode: Operator, transposed: bool) -> blocks.Blocks | None:
    """A reader widens weights of 4 bits to int8. They are packed again, a channel to a block."""
    if not isinstance(decode, Dequantize) or decode.quantization.bits > 4 or matrix.data is None:
        return None
    grid, levels = decode.quantization, (matrix.data + np.int8(8)).view(np.uint8)
    with np.errstate(all="ignore"):
        zeros = grid.zero_point + 8.0 - (0 if grid.offset is None else grid.offset / grid.scale)
    if levels.max() > 15 or not np.isfinite(zeros).all():
        return None
    rows = levels if transposed else levels.T
    return blocks.stored(matrix.name, rows[:, None], grid.scale[:, None], zeros[:, None], 4)


def _suit_kernels(found: blocks.Blocks) -> bool:
    assert found.packed.type and found.scales.type
    size, count = found.packed.type.size, found.scales.type.size
    return size * 8 // found.bits >= LEAST_ELEMENTS and size // count % _BLOCK_MULTIPLE == 0


def gather_before_decoding(site: Site, node: Node) -> Node | None:
    """Only the rows that are looked up are decoded, each with its own scale and shift."""
    if not isinstance(node.op, Gather) or not 2 <= len(node.inputs) <= 3:
        return None
    axis = node.inputs[2].constant if len(node.inputs) == 3 else np.zeros(1)
    if axis is None or axis.ravel().tolist() != [0]:
        return None

    def look_up(rows: Value) -> Value:
        return site.add(node.op, rows, *node.inputs[1:], name=node.name)

    if (narrow := _widened_constant(site, node.inputs[0])) is not None:
        return node.replace(op=Widen(), inputs=[look_up(narrow)])
    table, decode = _stored_matrix(site, node.inputs[0], axis=0) or (None, None)
    if table is None or table.data is None or not isinstance(decode, Dequantize):
        return None
    ones = np.ones((len(table.data), 1), np.float32)
    scale = ones * decode.quantization.scale[:, None]
    shift = decode.quantization.dequantize(np.zeros(ones.shape, np.int8))
    q = site.add(Cast(), look_up(table), Graph.constant([dtypes.to_id(dtypes.FLOAT32)], "int32"))
    scaled = site.add(MulFusion(), q, look_up(Graph.constant(scale)))
    return node.replace(op=AddFusion(), inputs=[scaled, look_up(Graph.constant(shift))])


def _stored_matrix(site: Site, value: Value, axis: int) -> tuple[Value, Operator] | None:
    """The large constant behind `value`, and its decoder, if any scales lie along `axis`."""
    node = site.graph.producer(value)
    data = node.inputs[0].constant if node and node.inputs else None
    if node is None or data is None or data.ndim != 2 or data.size < LEAST_ELEMENTS:
        return None
    if isinstance(node.op, Dequantize) and data.dtype == dtypes.INT8:
        parameters = node.op.quantization
        along_axis = parameters.axis % 2 == axis and parameters.scale.size == data.shape[axis]
        return (node.inputs[0], node.op) if along_axis or not parameters.per_channel else None
    is_half = data.dtype == dtypes.FLOAT16 and _widened_constant(site, value)
    return (node.inputs[0], Widen()) if is_half else None


def _widened_constant(site: Site, value: Value) -> Value | None:
    """The large constant of float16 or bytes that `value` is as float32."""
    made = site.made_by(value, Cast)
    if made is None or len(made[1]) != 2:
        return None
    data, target = (given.constant for given in made[1])
    if data is None or target is None or target.ravel().tolist() != [dtypes.to_id(dtypes.FLOAT32)]:
        return None
    is_narrow = data.dtype in (dtypes.FLOAT16, dtypes.UINT8)
    return made[1][0] if is_narrow and data.size >= LEAST_ELEMENTS else None
