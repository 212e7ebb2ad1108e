"""What can be computed before a run: constants, and the known entries of shape chains."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ohai.converter.algebra import symbols
from ohai.converter.algebra.tensor import Tensor
from ohai.graph import Array, Node, Operator, dtypes
from ohai.graph.evaluation import evaluate
from ohai.ops import generation
from ohai.ops.arithmetic import AddFusion, MulFusion, PowFusion, SubFusion
from ohai.ops.comparison import Equal
from ohai.ops.joining import Concat
from ohai.ops.reduction import ReduceFusion
from ohai.ops.selection import Where
from ohai.ops.unary import Cast

_INT32 = np.iinfo(np.int32)
_LONGEST_TRACE = 64
_MAY_OVERFLOW = (AddFusion, SubFusion, MulFusion, PowFusion, ReduceFusion)


def narrowed(data: Array) -> Array:
    """int64 as int32, if it fits. What reads one that does not is mended later."""
    if data.dtype != dtypes.INT64:
        return data
    fits = data.min(initial=0) >= _INT32.min and data.max(initial=0) <= _INT32.max
    return data.astype(np.int32) if fits else data


def fold(node: Node, arrays: Sequence[Array], integer_bits: int | None) -> list[Array]:
    """In int64, unless the source's node wraps at 32 bits."""
    if integer_bits == 32:
        return evaluate(node, arrays)
    is_long_cast = integer_bits == 64 and isinstance(node.op, Cast)
    if is_long_cast and dtypes.from_id(arrays[1].item()) == dtypes.INT32:
        return evaluate(node, [arrays[0], np.array([dtypes.to_id(dtypes.INT64)])])
    grows = integer_bits == 64 or isinstance(node.op, _MAY_OVERFLOW)
    if grows or any(a.dtype == dtypes.INT64 for a in arrays):
        arrays = [a.astype(np.int64) if a.dtype == dtypes.INT32 else a for a in arrays]
    return evaluate(node, arrays)


def trace(node: Node, inputs: Sequence[Tensor]) -> list[Array] | None:
    """The entries of the node's results, if it is a link in a shape chain."""
    if isinstance(node.op, generation.Shape):
        shape = inputs[0].stored_shape
        return None if shape is None else [np.array(shape, np.int64)]
    if all(x.trace is None for x in inputs) and not isinstance(node.op, Concat):
        return None
    if not all(map(_is_traceable, inputs)):
        return None
    entries = [
        np.array(x.entries() if value.data is None else value.data, np.int64).reshape(x.shape)
        for x, value in zip(inputs, node.inputs, strict=True)
    ]
    for array, value in zip(entries, node.inputs, strict=True):
        if value.data is not None:  # A number beyond int32 could be taken for a symbol.
            array[(array < _INT32.min) | (array > _INT32.max)] = symbols.UNKNOWN
    if isinstance(node.op, Cast) and node.outputs[0].type == node.inputs[0].type:
        return entries[:1]
    if isinstance(node.op, Concat):
        return evaluate(node, entries)
    if node.op.only_moves and all(map(is_known, entries[1:])) and _has_short_results(node):
        return evaluate(node, entries)
    if isinstance(node.op, Where) and len(entries) == 3 and is_known(entries[0]):
        return [np.where(entries[0], entries[1], entries[2])]
    if isinstance(node.op, (AddFusion, MulFusion, Equal)):
        pairs = np.broadcast(*entries)
        traced = [_combine(node.op, int(a), int(b)) for a, b in pairs]
        return [np.array(traced, np.int64).reshape(pairs.shape)]
    return None


def is_known(entries: Array) -> bool:
    return bool((entries > symbols.UNKNOWN).all())


def _has_short_results(node: Node) -> bool:
    return all(y.type and y.type.is_known and y.type.size <= _LONGEST_TRACE for y in node.outputs)


def _is_traceable(x: Tensor) -> bool:
    shape = x.stored_shape
    is_short = shape is not None and len(shape) <= 1 and 0 <= sum(shape) <= _LONGEST_TRACE
    return is_short and x.dtype in (dtypes.INT32, dtypes.BOOL)


def _combine(op: Operator, a: int, b: int) -> int:
    low, high = sorted((a, b))
    if low > symbols.UNKNOWN:
        if isinstance(op, Equal):
            return int(a == b)
        return a + b if isinstance(op, AddFusion) else a * b
    if symbols.UNKNOWN in (a, b):
        return symbols.UNKNOWN
    is_negative = symbols.UNKNOWN < high < 0  # So it cannot be the size that `low` stands for.
    if isinstance(op, Equal):
        return 1 if a == b else 0 if is_negative else symbols.UNKNOWN
    if is_negative:
        return symbols.UNKNOWN
    return symbols.total((a, b)) if isinstance(op, AddFusion) else symbols.product((a, b))
