"""Attention, a head at a time, so that the scores never leave the cache."""

from __future__ import annotations

from ohai._kernels import lib
from ohai.cpu.lowering.matmul import as_matrices, each_matrix
from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.scatter import scatter
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.gemm import multiply, multiply_views, pack
from ohai.cpu.lowering.shared.integers import select
from ohai.cpu.lowering.softmax import softmax_rows
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.graph import dtypes
from ohai.ops.fused import ScaledAttention, UpdateCache
from ohai.sizes import between, larger
from ohai.support.integers import divide_up


@lowers(ScaledAttention)
def lower_attention(b: FragmentBuilder, op: ScaledAttention) -> None:
    if min(operand.rank for operand in b.operands[:3]) < 2:
        raise NotNative
    query = as_matrices(b.input(0), op.score.transpose_a)
    key = as_matrices(b.input(1), op.score.transpose_b)
    value = as_matrices(b.input(2), op.mix.transpose_b)
    rows, length = query.shape[-2], key.shape[-1]
    out = b.output(strided=True)
    if (out.shape[-2], value.shape[-2]) != (rows, length):
        raise NotNative  # The mask broadcasts the scores.
    views = [out, query, key, value]
    if len(b.operands) > 3:
        mask = b.input(3)
        batch = mask.shape[:-2]
        mask = b.with_dense_rows(mask.broadcast((*batch, *(1, 1, *mask.shape)[-2:-1], length)))
        views.append(mask.broadcast((*batch, rows, length)))

    def weigh(scores: View, mask: View | None) -> None:
        softmax_rows(b, scores, scores, op.scale, mask, clears_nan=op.clears_nan)

    def head(out: View, query: View, key: View, value: View, mask: View | None = None) -> None:
        block = larger(24, b.cache_bytes // 2 // (4 * length) // 12 * 12)
        if rows <= block or not b.is_in_task:
            scores = b.temporary((rows, length))
            multiply_views(b, scores, query, key, Epilogue())
            weigh(scores, mask)
            multiply_views(b, out, scores, value, Epilogue())
            return
        keys, values, scores = pack(b, key), pack(b, value), b.temporary((block, length))

        def some_rows(first: int, count: int) -> None:
            part, weights = between(first, first + count), scores.along(0, between(0, count))
            multiply(b, weights, query.along(0, part), keys, Epilogue())
            weigh(weights, mask and mask.along(0, part))
            multiply(b, out.along(0, part), weights, values, Epilogue())

        whole_blocks = divide_up(rows, block) - 1
        b.loop(whole_blocks, lambda index: some_rows(index * block, block))
        some_rows(whole_blocks * block, rows - whole_blocks * block)

    products = out.size // out.shape[-1] * length * (query.shape[-1] + value.shape[-1])
    each_matrix(b, views, head, cycles=products / b.lanes * (2 if rows < 4 else 1))


@lowers(UpdateCache)
def lower_cache_update(b: FragmentBuilder, op: UpdateCache) -> None:
    out, room = b.output(), b.inputs[3]
    axis = op.join.axis % out.rank
    length = out.shape[axis] - room.shape[axis]
    kept = out.along(axis, between(0, length))
    if 0 not in kept.shape:
        select(b, kept, b.input(0, dtypes.BOOL), b.input(1), b.input(2))
    if 0 not in room.shape:
        copy(b, out.along(axis, between(length, out.shape[axis])), b.input(3))
    if 0 not in b.inputs[4].shape:
        scatter(b, out, out, 4, lib.SCATTER_UPDATE)
