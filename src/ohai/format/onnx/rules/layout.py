"""Operators that reorder elements."""

from __future__ import annotations

from ohai.format.onnx.builder import OnnxBuilder, OnnxTensor, Results, Source, int64s
from ohai.format.onnx.registry import NUMBERS, rule
from ohai.format.onnx.rules.expanding import emit_pad
from ohai.graph import dtypes
from ohai.ops import layout
from ohai.ops.shapes import inverse


@rule(layout.Transpose, layout.FormatTranspose)
def transpose(
    b: OnnxBuilder, op: layout.Rearranging, results: Results, *inputs: OnnxTensor
) -> Source:
    return b.transpose(inputs[0], op.arrangement(*(x.stand_in for x in inputs))[1])


@rule(layout.DepthMove)
def depth_move(b: OnnxBuilder, op: layout.DepthMove, results: Results, x: OnnxTensor) -> Source:
    if x.dtype != dtypes.FLOAT32:  # Runtimes have ONNX's own operators for little else.
        shape, order = op.arrangement(x.operand)
        return b.reshape(b.transpose(b.reshape(x, shape), order), results[0].shape)
    mode = {"mode": op.mode or "DCR"} if isinstance(op, layout.DepthToSpace) else {}
    moved = b.op(op.primitive, b.transpose(x, layout.TO_NCHW), blocksize=op.block_size, **mode)
    return b.transpose(moved, layout.TO_NHWC)


@rule(layout.ToBatch, types=NUMBERS)
def to_batch(
    b: OnnxBuilder, op: layout.ToBatch, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    block, widths = op.geometry(x.operand, *(tensor.operand for tensor in given))
    shape, end = results[0].shape, len(block) + 1
    padded = emit_pad(b, x, [(0, 0), *widths] + [(0, 0)] * (x.rank - end))
    cut = [size for pair in zip(shape[1:end], block, strict=True) for size in pair]
    blocks = b.reshape(padded, (x.size(0), *cut, *shape[end:]))
    return b.reshape(b.transpose(blocks, layout.blocks_first(len(block), x.rank)), shape)


@rule(layout.FromBatch)
def from_batch(
    b: OnnxBuilder, op: layout.FromBatch, results: Results, x: OnnxTensor, *given: OnnxTensor
) -> Source:
    block, crops = op.geometry(x.operand, *(tensor.operand for tensor in given))
    shape, end = results[0].shape, len(block) + 1
    order = inverse(layout.blocks_first(len(block), x.rank))
    blocks = b.transpose(b.reshape(x, (*block, shape[0], *x.shape[1:])), order)
    lengths = [count * size for count, size in zip(x.shape[1:end], block, strict=True)]
    whole = b.reshape(blocks, (shape[0], *lengths, *shape[end:]))
    starts = int64s(before for before, _ in crops)
    return b.op("Slice", whole, starts, starts + shape[1:end], int64s(range(1, end)))
