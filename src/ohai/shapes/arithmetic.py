"""Small tensors that hold symbols, and the operators that models apply to them to make shapes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ohai.errors import Error
from ohai.graph import Array, DType, Operand, Operator, Shape, TensorType, dtypes
from ohai.ops import arithmetic, comparison, generation, unary
from ohai.ops.attributes import ReduceMode
from ohai.ops.expanding import BroadcastTo, TileFusion
from ohai.ops.fused import own_activation
from ohai.ops.indexing import Gather, GatherD, GatherNd
from ohai.ops.joining import Concat, Stack
from ohai.ops.layout import Rearranging
from ohai.ops.reduction import ReduceFusion
from ohai.ops.reshaping import Reshaping
from ohai.ops.scatter import ScatterNdUpdate
from ohai.ops.selection import Where
from ohai.ops.slicing import Slicing
from ohai.sizes import Symbol, exceeds, has_symbols, larger, pick, smaller
from ohai.sizes.algebra import to_float32
from ohai.sizes.symbols import Number, is_real

MOST_ENTRIES = 64
# A float32 holds every whole number up to this one.
_EXACT_IN_FLOAT32 = 1 << 24

Entries = tuple[Number, ...]
_Functions = dict[type[Operator], Callable[..., Number]]


class SymbolicOperand(Operand):
    """Its values follow from the sizes. It has no `data`, so kernels read it as any tensor."""

    __slots__ = ("entries",)

    def __init__(self, dtype: DType, shape: Shape, entries: Entries) -> None:
        super().__init__(dtype, shape)
        self.entries = entries

    def numbers(self) -> Entries:
        return self.entries

    def values(self) -> Array:
        numbers = [x.space.pin(x) if isinstance(x, Symbol) else x for x in self.entries]
        return np.array(numbers, self.dtype).reshape(self.shape)


def holding(tensor: TensorType, entries: Sequence[Number]) -> Operand:
    if has_symbols(entries):
        return SymbolicOperand(tensor.dtype, tensor.shape, tuple(entries))
    return Operand.of(np.array(entries, tensor.dtype).reshape(tensor.shape))


def pinned(operand: Operand) -> Operand:
    """With the number that each of its symbols stands for now."""
    data = operand.values() if isinstance(operand, SymbolicOperand) else operand.data
    return Operand(operand.dtype, tuple(map(int, operand.shape)), data)


def is_symbolic(operand: Operand) -> bool:
    return isinstance(operand, SymbolicOperand) or has_symbols(operand.shape)


def has_values(operand: Operand) -> bool:
    return operand.data is not None or isinstance(operand, SymbolicOperand)


def is_small(tensor: TensorType) -> bool:
    is_fixed = not has_symbols(tensor.shape) and tensor.dtype.kind in "biuf"
    return is_fixed and tensor.size <= MOST_ENTRIES


def fold_symbols(
    op: Operator, operands: Sequence[Operand], types: Sequence[TensorType]
) -> list[Operand]:
    """The results, with their values where those follow from the sizes."""
    if all(map(is_small, types)):
        try:
            if found := _results(op, operands, types):
                return [
                    holding(result, [_stored(x, result.dtype) for x in entries])
                    for result, entries in zip(types, found, strict=False)
                ]
        except (ArithmeticError, Error):
            pass  # The node runs, and wraps round or fails as it would on any values.
    return [Operand(result.dtype, result.shape) for result in types]


def _differs(a: Number, b: Number) -> Number:
    return larger(exceeds(a, b), exceeds(b, a))


def _truncated(x: Number) -> Number:
    return x if not is_real(x) else math.floor(x) if x >= 0 else math.ceil(x)


def _divided_towards_zero(a: Number, b: Number) -> Number:
    return a // b if (a >= 0) == (b > 0) else -(-a // b)


_ON_NUMBERS: _Functions = {
    arithmetic.AddFusion: operator.add,
    arithmetic.SubFusion: operator.sub,
    arithmetic.MulFusion: operator.mul,
    arithmetic.Maximum: larger,
    arithmetic.Minimum: smaller,
    comparison.Equal: lambda a, b: 1 - _differs(a, b),
    comparison.NotEqual: _differs,
    comparison.Greater: exceeds,
    comparison.GreaterEqual: lambda a, b: 1 - exceeds(b, a),
    comparison.Less: lambda a, b: exceeds(b, a),
    comparison.LessEqual: lambda a, b: 1 - exceeds(a, b),
    unary.Abs: abs,
    unary.Neg: operator.neg,
    unary.Floor: math.floor,
    unary.Ceil: math.ceil,
    unary.Square: lambda x: x * x,
}
_ON_INTEGERS: _Functions = {
    arithmetic.DivFusion: _divided_towards_zero,
    arithmetic.RealDiv: _divided_towards_zero,
    arithmetic.FloorDiv: operator.floordiv,
    arithmetic.FloorMod: operator.mod,
    arithmetic.Mod: lambda a, b: a - _divided_towards_zero(a, b) * b,
}
_ON_FLOATS: _Functions = dict.fromkeys((arithmetic.DivFusion, arithmetic.RealDiv), operator.truediv)
_ON_FLAGS: _Functions = {
    comparison.LogicalAnd: smaller,
    comparison.LogicalOr: larger,
    unary.LogicalNot: lambda x: 1 - x,
    Where: pick,
}
_BY_KIND = {"i": _ON_INTEGERS, "u": _ON_INTEGERS, "f": _ON_FLOATS, "b": _ON_FLAGS}
_FOLDS: dict[int, Callable[[Number, Number], Number]] = {
    ReduceMode.ReduceProd: operator.mul,
    ReduceMode.ReduceSum: operator.add,
    ReduceMode.ReduceMax: larger,
    ReduceMode.ReduceMin: smaller,
    ReduceMode.ReduceAll: smaller,
}
_MOVES_OF_FIRST_INPUT = (
    *(Reshaping, Rearranging, Slicing, Gather, GatherD, GatherNd),
    *(BroadcastTo, TileFusion, generation.Fill),
)


def _results(
    op: Operator, operands: Sequence[Operand], types: Sequence[TensorType]
) -> list[Sequence[Number]] | None:
    x, result = operands[0], types[0]
    if isinstance(op, generation.Shape | generation.Size):
        return [x.shape if isinstance(op, generation.Shape) else [x.size]]
    if isinstance(op, generation.Rank):
        return [[x.rank]]
    if not all(has_values(operand) and is_small(operand) for operand in operands):
        return None
    if isinstance(op, unary.Cast):
        return [[_cast(entry, result.dtype) for entry in _entries(x)]]
    if isinstance(op, Concat | Stack):
        return _moved(op, operands, range(len(operands)))
    if isinstance(op, ScatterNdUpdate):
        return _moved(op, operands, (0, 2))
    if isinstance(op, _MOVES_OF_FIRST_INPUT):
        return _moved(op, operands, (0,))
    if isinstance(op, ReduceFusion):
        is_exact = x.dtype.kind != "f" and op.mode in _FOLDS and op.multiplier == 1
        if is_exact and result.size == 1 and x.size:
            return [[functools.reduce(_FOLDS[op.mode], _entries(x))]]
        return None
    function = _ON_NUMBERS.get(type(op)) or _BY_KIND[x.dtype.kind].get(type(op))
    if function is None or own_activation(op) or (function is pick and len(operands) != 3):
        return None
    return [list(map(function, *(_broadcast(operand, result.shape) for operand in operands)))]


def _entries(operand: Operand) -> Entries:
    """A whole number is an `int` in a tensor of any type, which keeps its algebra exact."""
    return tuple(
        int(x) if not isinstance(x, Symbol) and abs(x) <= _EXACT_IN_FLOAT32 and x % 1 == 0 else x
        for x in operand.numbers()
    )


def _broadcast(operand: Operand, shape: Shape) -> list[Number]:
    entries, positions = _entries(operand), np.arange(operand.size).reshape(operand.shape)
    return [entries[position] for position in np.broadcast_to(positions, shape).flat]


def _moved(
    op: Operator, operands: Sequence[Operand], sources: Sequence[int]
) -> list[Sequence[Number]] | None:
    """Runs the reference on the positions of the entries, to see where each goes."""
    entries: list[Number] = []
    inputs: list[Any] = [operand.data for operand in operands]
    for index in sources:
        operand = operands[index]
        inputs[index] = len(entries) + np.arange(operand.size).reshape(operand.shape)
        entries += _entries(operand)
    if any(array is None for array in inputs):
        return None
    results = op.reference(*inputs)
    arrays = results if isinstance(results, list) else [results]
    return [[entries[position] for position in np.ravel(array)] for array in arrays]


def _cast(x: Number, dtype: DType) -> Number:
    if isinstance(x, float) and not math.isfinite(x):
        raise OverflowError
    return _truncated(x) if dtype.kind in "iu" else x


def _stored(x: Number, dtype: DType) -> Number:
    """`x` as a tensor of that type holds it. Raises OverflowError if that is not known."""
    if dtype.kind == "b":
        return _differs(x, 0)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not _fits(x, limits.min, limits.max):
            raise OverflowError
        return x
    if not is_real(x) and dtype.itemsize >= 4 and _fits(x, -_EXACT_IN_FLOAT32, _EXACT_IN_FLOAT32):
        return x
    if dtype == dtypes.FLOAT32:
        return x.space.algebra.to_float32(x) if isinstance(x, Symbol) else to_float32(x)
    if dtype.itemsize < 4:
        raise OverflowError
    return x * 1.0


def _fits(x: Number, low: int, high: int) -> bool:
    if isinstance(x, Symbol) and high >= _EXACT_IN_FLOAT32:
        return x.space.fits(x, (low, high))
    return bool(low <= x <= high)
