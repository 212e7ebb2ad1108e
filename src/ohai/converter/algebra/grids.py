"""A quantised source's integers. `passes.quantizer.stored` gives these nodes a file's forms."""

from __future__ import annotations

from ohai.converter.algebra.tensor import Tensor
from ohai.graph import DType, Node, Operator, Quantization, dtypes
from ohai.ops.quantization import Dequantize, DynamicDequantize, DynamicQuantWithZero, Quantize


def dequantized(q: Tensor, grid: Quantization) -> Tensor:
    """Even of a constant this is no constant, so that its integers reach the file."""
    return _converted(q, Dequantize(quantization=_as_stored(grid, q)), dtypes.FLOAT32)


def quantized(x: Tensor, grid: Quantization, dtype: DType) -> Tensor:
    q = _converted(x, Quantize(quantization=_as_stored(grid, x), dtype=dtype), dtype)
    q.value.quantization = _as_stored(grid, x)
    return q


def rounded(x: Tensor, grid: Quantization, dtype: DType) -> Tensor:
    """The nearest real numbers that lie on a grid, which is one for the whole tensor."""

    def build() -> Tensor:
        return dequantized(quantized(x.stored, grid, dtype), grid)

    question = Quantize, x.value, dtype, grid.scale.item(), grid.zero_point.item()
    return x.builder.once(question, build).viewed(x.order)


def rounded_to_own_range(x: Tensor) -> Tensor:
    """The same, on the int8 grid that spans its values and zero."""
    ones = (1,) * x.rank
    results = [(dtypes.INT8, x.stored_shape), (dtypes.FLOAT32, ones), (dtypes.INT32, ones)]
    parts = x.builder.emit_many(DynamicQuantWithZero(), [x.stored], results)
    return x.builder.emit(DynamicDequantize(), *parts, dtype=dtypes.FLOAT32).viewed(x.order)


def _as_stored(grid: Quantization, x: Tensor) -> Quantization:
    return grid._replace(axis=x.place(grid.axis)) if grid.per_channel else grid


def _converted(x: Tensor, op: Operator, dtype: DType) -> Tensor:
    builder = x.builder
    result = builder.placeholder(dtype, x.stored_shape, f"{builder.label}/{op.primitive}")
    builder.graph.insert(Node(op, [x.value], [result.value], result.value.name))
    return result.viewed(x.order)
