"""Products with weights of 4 or 8 bits in blocks, which stay that small in memory."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ohai._kernels import ffi
from ohai.cpu.lowering.shared.epilogue import Epilogue
from ohai.cpu.lowering.shared.gemm import Weights, multiply, padded_columns
from ohai.cpu.machine import Machine
from ohai.cpu.steps.builder import FragmentBuilder
from ohai.cpu.steps.strided import copy
from ohai.cpu.steps.views import View
from ohai.graph import Array, TensorType, dtypes
from ohai.ops.quantization import DecodeBlocks
from ohai.sizes import between
from ohai.support.integers import divide_up

# Up to this many rows, by bits, integer products for each row beat widening the weights for all.
_MOST_LONE_ROWS = {4: 8, 8: 3}
_BYTES_PER_CYCLE = 6
_GROUP_BYTES: int = ffi.sizeof("struct digit_group")


class _Layout(NamedTuple):
    """A `struct blocks`."""

    block_count: int
    block_bytes: int
    bits: int
    is_half: bool
    has_zeros: bool
    zero: float


def multiply_blocks(
    b: FragmentBuilder, out: View, a: View, packed: Array, decode: DecodeBlocks, epilogue: Epilogue
) -> None:
    """`out` [rows..., columns] = `a` [rows..., depth] times the node's second input, `packed`."""
    layout, strips = _pack(b, packed, decode)
    shape = out.size // out.shape[-1], out.shape[-1]
    x = b.with_dense_rows(b.reshaped(a, (shape[0], a.shape[-1])))
    if epilogue.residual is not None:
        epilogue = epilogue._replace(residual=b.reshaped(epilogue.residual, shape))
    in_place = out.try_reshape(shape)
    y = in_place or b.temporary(shape)
    product = _as_integers if shape[0] <= _MOST_LONE_ROWS[decode.bits] else _as_floats
    product(b, y, x, strips, layout, epilogue)
    if in_place is None:
        copy(b, out, y.reshaped(*out.shape))


def _pack(b: FragmentBuilder, packed: Array, decode: DecodeBlocks) -> tuple[_Layout, View]:
    """The view has a row of bytes for each strip."""
    (columns, count), lanes = decode.scales.shape[:2], b.lanes
    has_zeros = decode.zeros.ndim > 0
    parameters = [decode.scales, decode.zeros][: 1 + has_zeros]
    dtype = np.result_type(*parameters)
    size, strips = packed.shape[1] // count, divide_up(columns, lanes)
    block = np.dtype(
        [("parameters", dtype, (len(parameters), lanes)), ("words", np.uint32, (size // 4, lanes))]
    )

    def across_lanes(array: Array) -> Array:
        if columns % lanes:
            array = np.pad(array, [(0, -columns % lanes)] + [(0, 0)] * (array.ndim - 1))
        return np.moveaxis(array.reshape(strips, lanes, count, -1), 1, -1)

    def fill(machine: Machine, out: Array) -> None:
        blocks = out.view(block)
        blocks["parameters"] = np.concatenate(list(map(across_lanes, parameters)), 2)
        blocks["words"] = across_lanes(np.ascontiguousarray(packed).view(np.uint32))

    # Each rewrite of a graph makes another `decode`, but of the model's own arrays.
    tag = decode.bits, *map(id, parameters)
    memory = TensorType(dtypes.UINT8, (strips, count * block.itemsize))
    zero = 0 if has_zeros else float(decode.zeros)
    layout = _Layout(count, size, decode.bits, dtype == dtypes.FLOAT16, has_zeros, zero)
    return layout, b.packed([b.input(1, None)], tag, memory, fill)


def _as_integers(
    b: FragmentBuilder, out: View, a: View, strips: View, layout: _Layout, epilogue: Epilogue
) -> None:
    (rows, columns), residual = out.shape, epilogue.residual
    groups = layout.block_count * layout.block_bytes // (8 if layout.block_bytes % 16 else 16)
    digits = b.temporary((rows, groups, _GROUP_BYTES), dtypes.UINT8)
    b.emit("block_digits", 1, a=a, out=digits, rows=rows, a_stride=a.strides[0], blocks=layout)
    tasks, share = b.split(strips.shape[0], strips.shape[1] / _BYTES_PER_CYCLE, multiple=2)
    b.emit(
        "block_product",
        tasks,
        a=digits,
        b=strips,
        bias=epilogue.bias,
        residual=residual,
        c=out,
        rows=rows,
        columns=columns,
        c_stride=out.strides[0],
        residual_stride=residual.strides[0] if residual else 0,
        strips_per_task=share,
        blocks=layout,
        activation=epilogue.function,
    )


def _as_floats(
    b: FragmentBuilder, out: View, a: View, strips: View, layout: _Layout, epilogue: Epilogue
) -> None:
    """Some columns at a time are widened into the cache, and meet all the rows there."""
    depth, columns, panel = a.shape[1], out.shape[1], 2 * b.lanes
    fitting = b.cache_bytes // 4 // (4 * depth * panel)
    width = panel * max(1, min(fitting, columns // (2 * b.threads * panel)))

    def some_columns(first: int, count: int) -> None:
        part = between(first, first + count)
        floats = b.scratch((depth * padded_columns(count, b.lanes),))
        b.emit(
            "widen_blocks",
            1,
            b=strips.at(first // b.lanes),
            out=floats,
            columns=count,
            blocks=layout,
        )
        bias, residual = (view and view.along(view.rank - 1, part) for view in epilogue[:2])
        own = epilogue._replace(bias=bias, residual=residual)
        multiply(b, out.along(1, part), a, Weights(floats, count), own)

    whole, rest = divmod(columns, width)
    if whole == 1:  # A loop of one pass is no task, and only a task has scratch to itself.
        whole, rest = 0, columns
    b.loop(whole, lambda index: some_columns(index * width, width), parallel=True)
    if rest:
        b.side_by_side(1, lambda _: some_columns(columns - rest, rest))
