"""The symbols that belong together, and who answers the comparisons that intervals leave open."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from enum import IntEnum

from ohai.sizes.algebra import Algebra
from ohai.sizes.intervals import Interval
from ohai.sizes.symbols import Number, Symbol, interval_of

# A larger dimension is never a symbol.
LARGEST_SIZE = (1 << 31) - 1


class Test(IntEnum):
    IS_ZERO = 0
    IS_NEGATIVE = 1


class Space(ABC):
    """One thread at a time may use it and its symbols."""

    def __init__(self) -> None:
        self.next_number = itertools.count().__next__
        self.algebra = Algebra(self)

    def is_zero(self, x: Number) -> bool:
        low, high = interval_of(x)
        if low > 0 or high < 0 or low == high:
            return low == high == 0
        return self._decide(Test.IS_ZERO, x)

    def is_negative(self, x: Number) -> bool:
        low, high = interval_of(x)
        if low >= 0 or high < 0:
            return high < 0
        return self._decide(Test.IS_NEGATIVE, x)

    def fits(self, x: Symbol, interval: Interval) -> bool:
        """Whether a number type of 32 bits or more, which has that range, holds `x`."""
        return x >= interval[0] and x <= interval[1]

    def broadcast(self, a: Number, b: Number) -> Number | None:
        return broadcast_by_comparing(a, b)

    @abstractmethod
    def pin(self, x: Symbol) -> float:
        """The number itself, for code that can do with nothing less."""

    @abstractmethod
    def _decide(self, test: Test, x: Symbol) -> bool: ...


def broadcast_by_comparing(a: Number, b: Number) -> Number | None:
    if a == b or b == 1:
        return a
    return b if a == 1 else None
