"""Weights that a source decodes by hand, with a Cast of bytes and then some arithmetic."""

from __future__ import annotations

import numpy as np

from ohai.converter.algebra import grids
from ohai.converter.algebra.tensor import Tensor
from ohai.graph import Array, DType, Quantization, dtypes
from ohai.ops.quantization import Dequantize

# A smaller constant costs little as floats, and may be one whose values a rule needs.
_LEAST_ELEMENTS = 1 << 12
# How far from a whole number of steps an offset may lie, by the rounding of its float.
_SLACK = 1e-4


def widened(x: Tensor, dtype: DType) -> Tensor | None:
    data = x.data
    if data is None or data.ndim < 2 or data.size < _LEAST_ELEMENTS or dtype != dtypes.FLOAT32:
        return None
    is_bytes = data.dtype in (dtypes.INT8, dtypes.UINT8)
    return grids.dequantized(x, Quantization.per_tensor(1)) if is_bytes else None


def regridded(op_type: str, x: Tensor, constant: Tensor) -> Tensor | None:
    """The result of Add, Sub or Mul, if it is the same integers on another grid."""
    node = x.builder.graph.producer(x.value)
    if node is None or not isinstance(node.op, Dequantize) or node.inputs[0].data is None:
        return None
    data, stored, grid = constant.data, node.inputs[0].data, node.op.quantization
    if op_type not in ("Add", "Sub", "Mul") or data is None or data.ndim > x.rank:
        return None
    shape = (1,) * (x.rank - data.ndim) + data.shape
    axes = {x.place(axis) for axis, size in enumerate(shape) if size != 1}
    axes |= {grid.axis} if grid.per_channel else set()
    axis = min(axes, default=0)
    if len(axes) > 1 or data.size not in (1, stored.shape[axis]):
        return None
    changed = _changed(op_type, grid._replace(axis=axis), data.ravel())
    q = Tensor(x.builder, node.inputs[0], stored.dtype, stored.shape)
    return None if changed is None else grids.dequantized(q, changed).viewed(x.order)


def _changed(op_type: str, grid: Quantization, numbers: Array) -> Quantization | None:
    scale, zero = grid.scale, grid.zero_point.astype(np.float64)
    with np.errstate(all="ignore"):
        if op_type == "Mul":
            scale = scale * numbers
        else:
            zero = zero + (numbers if op_type == "Sub" else -numbers) / scale
        is_whole = (abs(zero - np.rint(zero)) <= _SLACK) & (abs(zero) < 1 << 16)
    if not (is_whole & (scale > 0) & (scale < np.inf)).all():
        return None
    scale, zero = np.broadcast_arrays(scale, np.rint(zero))
    return grid._replace(scale=scale.astype(np.float32), zero_point=zero.astype(np.int32))
