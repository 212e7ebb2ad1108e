"""Choices as values. On numbers these are `min`, `max`, `>` and `if`; on symbols, no guard."""

from __future__ import annotations

import functools
from typing import TypeVar, cast

from ohai.sizes.space import broadcast_by_comparing
from ohai.sizes.symbols import Number, Operation, Size, Symbol, has_symbols

_N = TypeVar("_N", int, float)


def smaller(*numbers: _N) -> _N:
    if not has_symbols(numbers):
        return min(numbers)
    return functools.reduce(functools.partial(_extreme, Operation.MINIMUM), numbers)


def larger(*numbers: _N) -> _N:
    if not has_symbols(numbers):
        return max(numbers)
    return functools.reduce(functools.partial(_extreme, Operation.MAXIMUM), numbers)


def exceeds(a: float, b: float) -> int:
    """`a > b` as 1 or 0, for `pick` or for a kernel's flag."""
    difference: Number = a - b
    if isinstance(difference, Symbol):
        return cast(int, difference.space.algebra.is_positive(difference))
    return int(difference > 0)


def pick(flag: int, if_set: _N, if_clear: _N) -> _N:
    symbol: Number = flag
    if isinstance(symbol, Size):
        return cast(_N, symbol.space.algebra.pick(symbol, if_set, if_clear))
    return if_set if flag else if_clear


def broadcast_size(a: int, b: int) -> int | None:
    """What two sizes broadcast to, or None if they do not."""
    symbol = _symbol_among(a, b)
    return broadcast_by_comparing(a, b) if symbol is None else symbol.space.broadcast(a, b)


def _extreme(operation: Operation, a: Number, b: Number) -> Number:
    symbol = _symbol_among(a, b)
    if symbol is None:
        return min(a, b) if operation == Operation.MINIMUM else max(a, b)
    return symbol.space.algebra.extreme(operation, a, b)


def _symbol_among(a: Number, b: Number) -> Symbol | None:
    return a if isinstance(a, Symbol) else b if isinstance(b, Symbol) else None
