"""Dense layers and batches of matrix products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ohai.cpu.lowering.registry import lowers
from ohai.cpu.lowering.shared.blocks import multiply_blocks
from ohai.cpu.lowering.shared.compact import pack_compact
from ohai.cpu.lowering.shared.deep_product import is_deep, sum_of_products
from ohai.cpu.lowering.shared.epilogue import Epilogue, core_operands, layer_output
from ohai.cpu.lowering.shared.gemm import multiply, multiply_views
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.encoding import NotNative
from ohai.cpu.steps.views import View, collapse
from ohai.ops.fused import as_fused
from ohai.ops.matmul import FullConnection, MatMulFusion
from ohai.ops.quantization import DecodeBlocks
from ohai.sizes import smaller


@lowers(MatMulFusion)
def lower_matmul(b: FragmentBuilder, op: MatMulFusion) -> None:
    left, right, *bias = core_operands(b)
    shape = op.output_shape(left.shape, right.shape)
    if right.rank < 2 or any(p.size != shape[-1] or p.shape[-1:] != shape[-1:] for p in bias):
        raise NotNative
    out, epilogue = layer_output(b, shape)
    a = as_matrices(b.input(0), op.transpose_a)
    if math.prod(right.shape[:-2]) == 1:
        _layer(b, out, a.broadcast((*shape[:-1], a.shape[-1])), op.transpose_b, epilogue)
        return

    def product(out: View, a: View, right: View, residual: View | None = None) -> None:
        multiply_views(b, out, a, right, epilogue._replace(residual=residual))

    views = [out, a, as_matrices(b.input(1), op.transpose_b)]
    views += [] if epilogue.residual is None else [epilogue.residual]
    each_matrix(b, views, product, cycles=out.size * a.shape[-1] / (2 * b.lanes))


@lowers(FullConnection)
def lower_full_connection(b: FragmentBuilder, op: FullConnection) -> None:
    x, weights = core_operands(b)[:2]
    rows = op.row_shape(x.shape, weights.shape)
    out, epilogue = layer_output(b, (*rows, weights.shape[0]))
    _layer(b, out, b.reshaped(b.input(0), (*rows, weights.shape[1])), True, epilogue)


def _layer(b: FragmentBuilder, out: View, a: View, transposed: bool, epilogue: Epilogue) -> None:
    """All the rows of `a` times one matrix, the node's second input."""
    decode, stored = as_fused(b.node.op).decode, b.operands[1].data
    if isinstance(decode, DecodeBlocks) and stored is not None:
        multiply_blocks(b, out, a, stored, decode, epilogue)
    elif decode is not None and stored is not None:
        weights = pack_compact(b, b.input(1, None), stored.T if transposed else stored, decode)
        multiply(b, out, a, weights, epilogue)
    else:
        matrix = b.input(1).reshaped(*b.operands[1].shape[-2:])
        right = matrix.transposed() if transposed else matrix
        if epilogue == Epilogue() and is_deep(a) and not b.is_constant(right):
            sum_of_products(b, out, a.transposed(), right)
        else:
            multiply_views(b, out, a, right, epilogue)


def as_matrices(view: View, transposed: bool) -> View:
    matrices = view if view.rank > 1 else view.broadcast((1, *view.shape))
    return matrices.transposed() if transposed else matrices


def each_matrix(
    b: FragmentBuilder, views: Sequence[View], body: Callable[..., None], cycles: float
) -> None:
    """Emit `body(*matrices)` for each index of the first view's batch; the others broadcast.

    Each pass is a task if there are enough of them. `cycles` is the work of all together.
    """
    batch = views[0].shape[:-2]
    views = [view.broadcast(batch + view.shape[-2:]) for view in views]
    sizes, strides = collapse(batch, *(view.strides[:-2] for view in views))
    order = sorted(range(len(sizes)), key=lambda axis: -sizes[axis])
    merged = [
        view.restrided((*sizes, *view.shape[-2:]), (*steps, *view.strides[-2:])).permuted(
            (*order, len(sizes), len(sizes) + 1)
        )
        for view, steps in zip(views, strides, strict=True)
    ]
    if not sizes:
        body(*merged)
    elif math.prod(sizes) < smaller(b.threads, b.task_count(cycles)):
        for index in range(math.prod(sizes)):  # Too few to share out: each is split instead.
            body(*(_matrix_at(view, index) for view in merged))
    elif b.task_count(cycles) > 1:
        _visit(b, merged, body, parallel=True)
    else:
        b.side_by_side(1, lambda _: _visit(b, merged, body))


def _visit(
    b: FragmentBuilder, parts: Sequence[View], body: Callable[..., None], parallel: bool = False
) -> None:
    """Not a closure: one that calls itself is a cycle, which would keep the weights alive."""
    if parts[0].rank == 2:
        body(*parts)
    else:
        b.loop(parts[0].shape[0], lambda i: _visit(b, [p.at(i) for p in parts], body), parallel)


def _matrix_at(view: View, index: int) -> View:
    while view.rank > 2:
        index, position = divmod(index, view.shape[0])
        view = view.at(position)
    return view
