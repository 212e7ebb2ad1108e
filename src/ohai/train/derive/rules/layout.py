"""Gradients of the operators that reorder elements."""

from __future__ import annotations

from ohai.ops import layout
from ohai.ops.shapes import inverse
from ohai.train.derive.lengths import Dims
from ohai.train.derive.registry import Gradients, Results, gradient_of
from ohai.train.derive.terms import Term


@gradient_of(layout.Transpose, layout.FormatTranspose)
def _transpose(op: layout.Rearranging, out: Results, *inputs: Term) -> Gradients:
    return out.dy.transpose(inverse(op.arrangement(*(term.type for term in inputs))[1]))


@gradient_of(layout.DepthMove)
def _move_depth(op: layout.DepthMove, out: Results, x: Term) -> Gradients:
    block, permutation = op.block_size, op.arrangement(x.type)[1]
    if isinstance(op, layout.DepthToSpace):
        count, height, width, _ = x.shape
        moved: Dims = count, height, block, width, block, out.y.shape[3]
    else:
        count, height, width, _ = out.y.shape
        moved = count, height, width, block, block, x.shape[3]
    return out.dy.reshape(moved).transpose(inverse(permutation))


@gradient_of(layout.BatchMove)
def _move_batch(op: layout.BatchMove, out: Results, x: Term, *given: Term) -> Gradients:
    block, margins = op.geometry(x.type, *(term.type for term in given))
    if isinstance(op, layout.ToBatch):
        return out.dy.apply(layout.BatchToSpace(block_size=block, crops=tuple(margins)), *given)
    return out.dy.apply(layout.SpaceToBatchND(block_shape=block, paddings=tuple(margins)), *given)
