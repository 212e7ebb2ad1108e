"""Gives matrices a scale for each short block of a row, which few bits need."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import starmap

import numpy as np

from ohai.format import blocks
from ohai.graph import Array, Graph, Node, Value
from ohai.ops.indexing import Gather
from ohai.ops.matmul import FullConnection, MatMulFusion

_HALF = np.finfo(np.float16)


def fits_blocks(matrix: Value, axis: int, uses: Iterable[tuple[Node, int]], size: int) -> bool:
    """`axis` is that of the channels. Each use is a node, and the position of its input."""

    def reads_rows(node: Node, position: int) -> bool:
        if isinstance(node.op, Gather):
            return not position and not axis and node.inputs[1].type is not None
        return isinstance(node.op, MatMulFusion | FullConnection) and position == 1

    shape = () if matrix.constant is None else matrix.constant.shape
    return len(shape) == 2 and shape[1 - axis] % size == 0 and all(starmap(reads_rows, uses))


def in_blocks(name: str, rows: Array, bits: int, size: int) -> blocks.Blocks:
    """A block's largest weight takes the lowest level, for which there is no opposite."""
    weights = rows.astype(np.float32, order="C").reshape(len(rows), -1, size)
    low, high, zero = weights.min(-1), weights.max(-1), 1 << (bits - 1)
    scales = np.where(-low > high, low, high) / -zero
    if _HALF.tiny <= np.median(np.abs(scales)) and np.abs(scales).max() <= _HALF.max:
        scales = scales.astype(np.float16).astype(np.float32)
    weights /= np.where(scales == 0, 1, scales)[..., None]
    levels = np.clip(np.rint(weights) + zero, 0, 2 * zero - 1).astype(np.uint8)
    return blocks.stored(name, levels, scales, np.array(zero), bits)


def read_as_blocks(graph: Graph, matrices: Mapping[Value, tuple[blocks.Blocks, int]]) -> None:
    """Each matrix has its blocks, and the axis that their rows lie along."""
    for node in graph.nodes:
        if isinstance(node.op, Gather) and node.inputs[0] in matrices:
            rows = blocks.decoded(graph, matrices[node.inputs[0]][0], node.name, node.inputs[1])
            last = graph.producer(rows)
            assert last is not None
            graph.remove(last)
            graph.insert(last.replace(outputs=node.outputs, name=node.name))
        elif len(node.inputs) > 1 and node.inputs[1] in matrices:
            x, matrix, *others = node.inputs
            stored, axis = matrices[matrix]
            op = node.op.replace(transpose_b=True) if axis else node.op
            inputs = [x, blocks.decoded(graph, stored, node.name), *others]
            graph.insert(node.replace(op=op, inputs=inputs))
