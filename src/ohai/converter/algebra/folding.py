"""What can be computed before a run: constants, and the known entries of shape chains."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.tensor import Tensor
from ohai.errors import UnsupportedError
from ohai.graph import Array, Node, Value, dtypes
from ohai.graph.evaluation import evaluate

_INT32 = np.iinfo(np.int32)
_LONGEST_TRACE = 64
_MOVES = {"Concat", "Gather", "Reshape", "Split", "Squeeze", "StridedSlice", "Unsqueeze"}
_MAY_OVERFLOW = {"AddFusion", "SubFusion", "MulFusion", "PowFusion", "ReduceFusion"}
_ARITHMETIC = _MAY_OVERFLOW | {"DivFusion", "FloorMod", "Mod", "Cast", "MatMulFusion"}
# These give the same for every bound beyond the range of their other operand.
_BOUNDED = {"StridedSlice", "Less", "LessEqual", "Greater", "GreaterEqual", "NonMaxSuppression"}


def narrowed(data: Array) -> Array:
    """int64 as int32, if it fits. One that does not may still fold away, or be just a bound."""
    if data.dtype != dtypes.INT64:
        return data
    fits = data.min(initial=0) >= _INT32.min and data.max(initial=0) <= _INT32.max
    return data.astype(np.int32) if fits else data


def fitted(value: Value, primitive: str) -> Value:
    """`value` as an input of `primitive`, clamped to int32 if that keeps its meaning."""
    data = value.data
    if data is None or data.dtype != dtypes.INT64:
        return value
    clamped = data.clip(_INT32.min, _INT32.max)
    beyond = data[clamped != data]
    # Exporters write the ends of the int64 range to mean "no limit".
    finite = beyond[np.abs(beyond.astype(np.float64)) < 2.0**63]
    is_bound = primitive in _BOUNDED or primitive == ("Minimum" if beyond.min() > 0 else "Maximum")
    if not is_bound and (finite.size or primitive in _ARITHMETIC):
        raise UnsupportedError(f"the constant {beyond[0]} does not fit in int32")
    return value.replace(data=np.asarray(clamped, np.int32))


def fold(node: Node, arrays: Sequence[Array]) -> list[Array]:
    if node.op.primitive in _MAY_OVERFLOW or any(a.dtype == dtypes.INT64 for a in arrays):
        arrays = [a.astype(np.int64) if a.dtype == dtypes.INT32 else a for a in arrays]
    return evaluate(node, arrays)


def trace(node: Node, inputs: Sequence[Tensor]) -> list[Array] | None:
    """The entries of the node's results, if it is a link in a shape chain."""
    primitive = node.op.primitive
    if primitive == "Shape":
        shape = inputs[0].stored_shape
        return None if shape is None else [np.array(shape, np.int64)]
    if all(x.trace is None for x in inputs) and primitive != "Concat":
        return None
    if not all(map(_is_traceable, inputs)):
        return None
    entries = [
        np.array(x.entries() if value.data is None else value.data, np.int64).reshape(x.shape)
        for x, value in zip(inputs, node.inputs, strict=True)
    ]
    if primitive in _MOVES and (primitive == "Concat" or all(map(is_known, entries[1:]))):
        return evaluate(node, entries)
    if primitive == "Where" and len(entries) == 3 and is_known(entries[0]):
        return [np.where(entries[0], entries[1], entries[2])]
    if primitive in ("AddFusion", "MulFusion", "Equal"):
        pairs = np.broadcast(*entries)
        traced = [_combine(primitive, int(a), int(b)) for a, b in pairs]
        return [np.array(traced, np.int64).reshape(pairs.shape)]
    return None


def is_known(entries: Array) -> bool:
    return bool((entries > symbols.UNKNOWN).all())


def _is_traceable(x: Tensor) -> bool:
    shape = x.stored_shape
    is_short = shape is not None and len(shape) <= 1 and 0 <= sum(shape) <= _LONGEST_TRACE
    return is_short and x.dtype in (dtypes.INT32, dtypes.BOOL)


def _combine(primitive: str, a: int, b: int) -> int:
    low, high = sorted((a, b))
    if low > symbols.UNKNOWN:
        return {"AddFusion": a + b, "MulFusion": a * b, "Equal": int(a == b)}[primitive]
    if symbols.UNKNOWN in (a, b):
        return symbols.UNKNOWN
    is_negative = symbols.UNKNOWN < high < 0  # So it cannot be the size that `low` stands for.
    if primitive == "Equal":
        return 1 if a == b else 0 if is_negative else symbols.UNKNOWN
    if is_negative:
        return symbols.UNKNOWN
    return symbols.total((a, b)) if primitive == "AddFusion" else symbols.product((a, b))
