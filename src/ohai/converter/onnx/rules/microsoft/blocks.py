"""Products and tables whose weights are quantised in blocks."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra.blocks import BlockMatrix
from ohai.converter.algebra.tensor import Tensor
from ohai.converter.onnx.rules.microsoft.activation import biased
from ohai.converter.onnx.rules.microsoft.registry import microsoft
from ohai.converter.onnx.rules.registry import SourceNode
from ohai.errors import UnsupportedError
from ohai.graph import Array


@microsoft(
    "MatMulNBits", K=int, N=int, bits=4, block_size=int, accuracy_level=0, weight_prepacked=0
)
def block_product(
    node: SourceNode,
    x: Tensor,
    weights: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    node.ignore("accuracy_level")  # It allows a runtime to round `x`, and does not ask it to.
    depth, size = node["K"], node["block_size"]
    if groups is not None and (_constant(groups) != np.arange(groups.shape[0]) // size).any():
        raise UnsupportedError("weights that g_idx reorders are not supported")
    levels = _fields(node, _constant(weights).reshape(node["N"], -1))
    if not depth <= levels.shape[1] < depth + size:
        raise ValueError(f"its weights have {levels.shape[1]} features, and K is {depth}")
    return biased(_unpacked(node, weights, levels[:, :depth], scales, zeros).times(x), bias)


@microsoft("GatherBlockQuantized", bits=4, block_size=128, gather_axis=0, quantize_axis=1)
def block_table(
    node: SourceNode, table: Tensor, indices: Tensor, scales: Tensor, zeros: Tensor | None = None
) -> Tensor:
    axes = table.axis(node["gather_axis"]), table.axis(node["quantize_axis"])
    if table.rank != 2 or axes != (0, 1):
        raise UnsupportedError("only the rows of a matrix, with blocks along them, can be gathered")
    levels = _constant(table)
    if table.value not in node.context.nibbles:
        return _unpacked(node, table, _fields(node, levels), scales, zeros).rows(indices)
    offsets = np.zeros(()) if zeros is None else _constant(zeros)
    name, size = table.value.name, node["block_size"]
    return BlockMatrix(node.builder, name, levels, _constant(scales), offsets, size).rows(indices)


def _unpacked(
    node: SourceNode, source: Tensor, levels: Array, scales: Tensor, zeros: Tensor | None
) -> BlockMatrix:
    """Zero points are floats, or packed like the weights."""
    factors = _constant(scales).reshape(len(levels), -1)
    offsets = np.array(1 << (node["bits"] - 1))
    if zeros is not None:
        offsets = _constant(zeros).reshape(len(levels), -1)
        offsets = offsets if zeros.is_float else _fields(node, offsets)[:, : factors.shape[1]]
    return BlockMatrix(
        node.builder, source.value.name, levels, factors, offsets, node["block_size"]
    )


def _fields(node: SourceNode, packed: Array) -> Array:
    """What the bytes of each row hold, from their low bits up."""
    bits = node.choice("bits", 4, 8, 2)
    fields = [packed >> shift & (1 << bits) - 1 for shift in range(0, 8, bits)]
    return np.stack(fields, -1).reshape(len(packed), -1)


def _constant(x: Tensor) -> Array:
    if x.data is None:
        raise UnsupportedError("quantised weights and their parameters must be constants")
    return x.data
