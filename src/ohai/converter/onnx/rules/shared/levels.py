"""ONNX's integers, and the real numbers that they stand for.

An integer tensor is always spelled out in floats, exactly as ONNX defines it. But the builder
remembers where it came from, so a node that wants its real numbers gets those instead, on a grid
that `passes.quantizer.stored` can make int8 of. The spelling is then unused, and is dropped.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ohai.converter.algebra import grids
from ohai.converter.algebra.arithmetic import clip, maximum, minimum, reduce, where
from ohai.converter.algebra.builder import GraphBuilder
from ohai.converter.algebra.movement import along, arange, gather, size
from ohai.converter.algebra.tensor import Tensor
from ohai.graph import DType, Node, Quantization, TensorType, Value, dtypes
from ohai.ops.arithmetic import MulFusion
from ohai.ops.attributes import ReduceMode
from ohai.ops.expanding import PadFusion
from ohai.ops.indexing import Gather
from ohai.ops.quantization import Dequantize
from ohai.ops.unary import Cast, Round
from ohai.passes.quantizer.stored import only_selects

_BYTES = (dtypes.INT8, dtypes.UINT8)
_MOST_MOVES = 32


class _Static(NamedTuple):
    """The origin of integers that `real`, which is stored as they are, holds on `grid`."""

    real: Value
    grid: Quantization


class _Dynamic(NamedTuple):
    """The origin of a DynamicQuantizeLinear's results."""

    x: Tensor
    q: Tensor
    scale: Tensor
    zero: Tensor


class _Sums(NamedTuple):
    """The origin of an integer product of `q`. `real(x, scales)` is that of reals, scaled."""

    order: tuple[int, ...]
    q: Tensor
    zero: Tensor | None
    real: Callable[[Tensor, Tensor], Tensor | None]


def as_float(x: Tensor) -> Tensor:
    return x.cast(dtypes.FLOAT32)


def spread(parameter: Tensor, x: Tensor, axis: int, block: int = 0) -> Tensor:
    """A scale or zero point, to broadcast against `x`."""
    if block:
        return gather(as_float(parameter), arange(0, size(x, axis)) / block, axis)
    if parameter.rank == 1 and parameter.shape != (1,):
        return along(as_float(parameter), x.axis(axis), x.rank)
    return gather(as_float(parameter), 0, 0) if parameter.rank == 1 else as_float(parameter)


def centred(q: Tensor, zero: Tensor | None, axis: int, block: int = 0) -> Tensor:
    return as_float(q) if zero is None else as_float(q) - spread(zero, q, axis, block)


def nearest(scaled: Tensor, zero: Tensor | float, dtype: DType) -> Tensor:
    bounds = np.iinfo(dtype)
    return clip(scaled.apply(Round()) + zero, bounds.min, bounds.max).cast(dtype)


def grid_of(
    q: Tensor, dtype: DType, scale: Tensor, zero: Tensor | None, axis: int = 0
) -> Quantization | None:
    """None unless a file can hold these parameters, for bytes of the shape of `q`."""
    scales, zeros = scale.data, np.zeros((), np.int32) if zero is None else zero.data
    if dtype not in _BYTES or scales is None or zeros is None or not q.has_rank or q.is_empty:
        return None
    count = max(scales.size, zeros.size)
    if max(scales.ndim, zeros.ndim) > 1 or not {scales.size, zeros.size} <= {1, count}:
        return None
    if not ((scales > 0) & (scales < np.inf)).all() or not count:
        return None
    if count > 1 and (q.data is None or q.shape[q.axis(axis)] != count):
        return None
    return Quantization(
        np.resize(scales, count).astype(np.float32),
        np.resize(zeros, count).astype(np.int32),
        q.axis(axis) if count > 1 else 0,
    )


def quantize(x: Tensor, scale: Tensor, zero: Tensor | None, dtype: DType, axis: int = 1) -> Tensor:
    x = as_float(x)
    step, offset = spread(scale, x, axis), 0 if zero is None else spread(zero, x, axis)
    grid = grid_of(x, dtype, scale, zero, axis) if x.data is None else None
    if grid is None:
        return nearest(x / step, offset, dtype)
    if _follows_int8(x):
        x = real = grids.rounded(x, grid, dtype)
    else:  # A file's cast takes ties away from zero, and ONNX to even.
        real = grids.rounded((x / step).apply(Round()) * step, grid, dtype)
    q = nearest(x / step, offset, dtype)
    x.builder.origins[q.value] = _Static(real.value, grid)
    return q


def dequantize(q: Tensor, scale: Tensor, zero: Tensor | None = None, axis: int = 1) -> Tensor:
    dynamic = _dynamic_origin(q, zero)
    if dynamic is not None and dynamic.scale.value is scale.value:
        return rounded_to_own_range(dynamic.x)
    grid = grid_of(q, q.dtype, scale, zero, axis)
    if grid is not None and q.data is not None and q.rank > 1:
        return grids.dequantized(q, grid)
    if grid is None or q.data is not None:  # A vector is small, and rules want its values.
        return centred(q, zero, axis) * spread(scale, q, axis)
    real = _real_behind(q.builder, q.value, q.dtype, grid)
    if real is None:
        return grids.rounded(centred(q, zero, axis) * spread(scale, q, axis), grid, q.dtype)
    q.builder.origins.setdefault(q.value, _Static(real, grid))
    return Tensor(q.builder, real, dtypes.FLOAT32, q.stored_shape, q.order)


def quantize_to_own_range(x: Tensor) -> list[Tensor]:
    """DynamicQuantizeLinear's three results."""
    low = minimum(reduce(x, ReduceMode.ReduceMin, range(x.rank)), 0)
    span = maximum(reduce(x, ReduceMode.ReduceMax, range(x.rank)), 0) - low
    scale = where(span.equals(0), 1, span / 255)
    zero = nearest(-low / scale, 0, dtypes.UINT8)
    q = nearest(x / scale, as_float(zero), dtypes.UINT8)
    if x.data is None and x.rank > 1:
        x.builder.origins[q.value] = _Dynamic(x, q, scale, zero)
    return [q, scale, zero]


def rounded_to_own_range(x: Tensor) -> Tensor:
    """The real numbers that DynamicQuantizeLinear's results stand for."""
    if x.data is None and x.rank > 1:
        # A product wants its rows stored as they are read, and a convolution its channels last.
        return grids.rounded_to_own_range(x.plain() if x.rank < 4 else x)
    q, scale, zero = quantize_to_own_range(x)
    return centred(q, zero, 0) * scale


def note_sums(
    sums: Tensor, q: Tensor, zero: Tensor | None, real: Callable[[Tensor, Tensor], Tensor | None]
) -> Tensor:
    """`real(x, scales)` is the same product of `x`, with the weights times `scales`, or None."""
    sums.builder.origins[sums.value] = _Sums(sums.order, q, zero, real)
    return sums


def scaled_sums(a: Tensor, b: Tensor) -> Tensor | None:
    """`a * b`, if that takes an integer product back to the real numbers."""
    cast = a.builder.graph.producer(a.value)
    sums = a.builder.origins.get(cast.inputs[0]) if cast and isinstance(cast.op, Cast) else None
    if not isinstance(sums, _Sums) or a.dtype != dtypes.FLOAT32 or a.order != sums.order:
        return None
    if not b.has_rank or b.rank > 1 or (b.shape and b.shape[0] not in (1, a.shape[-1])):
        return None
    if dynamic := _dynamic_origin(sums.q, sums.zero):
        scales = _other_factor(b, dynamic.scale)
        return None if scales is None else sums.real(rounded_to_own_range(dynamic.x), scales)
    if b.data is None or (sums.zero is not None and sums.zero.number is None):
        return None
    # The two scales have been multiplied already, so any will do for the input.
    known = a.builder.origins.get(sums.q.value)
    scale = b.like(known.grid.scale.item() if isinstance(known, _Static) else 1)
    return sums.real(dequantize(sums.q, scale, sums.zero), b / scale)


def _other_factor(product: Tensor, factor: Tensor) -> Tensor | None:
    """The constant that `factor` was multiplied by."""
    if product.value is factor.value:
        return product.like(1)
    node = product.builder.graph.producer(product.value)
    if node is None or not isinstance(node.op, MulFusion) or node.inputs[0] is not factor.value:
        return None
    data = node.inputs[1].data
    return None if data is None else product.builder.constant(data)


def _dynamic_origin(q: Tensor, zero: Tensor | None) -> _Dynamic | None:
    origin = q.builder.origins.get(q.value)
    if not isinstance(origin, _Dynamic) or zero is None:
        return None
    return origin if (origin.zero.value, origin.q.order) == (zero.value, q.order) else None


def _follows_int8(x: Tensor) -> bool:
    """Whether it is computed from dequantised tensors, so that it may be rounded as in int8."""
    graph, seen = x.builder.graph, set()
    last = graph.producer(x.value)
    pending = [] if last is None or isinstance(last.op, Dequantize) else list(last.inputs)
    while pending:
        node = graph.producer(pending.pop())
        if node is not None and node not in seen:
            if isinstance(node.op, Dequantize) and node.inputs[0].data is None:
                return True
            seen.add(node)
            pending += node.inputs
    return False


def _real_behind(
    builder: GraphBuilder, q: Value, dtype: DType, grid: Quantization, moves: int = 0
) -> Value | None:
    """What `q` stands for, if its elements were only picked from a table or a known tensor."""
    if q.type is None or q.type.dtype not in (dtype, dtypes.FLOAT32):  # Rules may move floats.
        return None
    origin, node = builder.origins.get(q), builder.graph.producer(q)
    if isinstance(origin, _Static):
        return origin.real if origin.grid[:2] == grid[:2] else None
    if q.data is not None and q.data.dtype == dtype:
        return grids.dequantized(Tensor(builder, q, dtype, q.data.shape), grid).value
    if node is None or moves == _MOST_MOVES or not _keeps_levels(node):
        return None
    real = _real_behind(builder, node.inputs[0], dtype, grid, moves + 1)
    if real is None or isinstance(node.op, Cast):
        return real

    def repeat() -> Node:
        assert node is not None and real is not None
        outputs = [Value(v.name, _as_reals(v.type), format=v.format) for v in node.outputs]
        return builder.graph.insert(node.replace(inputs=[real, *node.inputs[1:]], outputs=outputs))

    return builder.once((node, real), repeat).outputs[node.outputs.index(q)]


def _keeps_levels(node: Node) -> bool:
    # The integer 0 that is padded with is not the real 0.
    return isinstance(node.op, Cast | Gather) or (
        only_selects(node) and not isinstance(node.op, PadFusion)
    )


def _as_reals(declared: TensorType | None) -> TensorType | None:
    return declared and declared.with_dtype(dtypes.FLOAT32)
