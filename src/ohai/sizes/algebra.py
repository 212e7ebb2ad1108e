"""Makes expressions, in forms so plain that equal ones are mostly the same object."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ohai.sizes import intervals
from ohai.sizes.intervals import Interval
from ohai.sizes.symbols import Number, Operation, Real, Size, Symbol, interval_of, is_real

if TYPE_CHECKING:
    from ohai.sizes.space import Space

Terms = dict[tuple[int, ...], int]

# A larger product is not multiplied out, so that repeated squaring stays cheap.
_MOST_TERMS = 64
_MOST_FACTORS = 8
_REACH = 1 << 100


class Algebra:
    """Each result holds for every value of the variables. One that is constant is a number."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._symbols: dict[Hashable, Symbol] = {}
        self.factors: dict[int, Size] = {}  # By their numbers.
        # Layers ask the same again and again. Typed, because 2 and 2.0 are equal keys.
        remembered = functools.lru_cache(maxsize=None, typed=True)
        self.add, self.subtract = remembered(self._add), remembered(self._subtract)
        self.multiply, self.divide = remembered(self._multiply), remembered(self._divide)
        self.floor_divide, self.extreme = remembered(self._floor_divide), remembered(self._extreme)

    def variable(self, name: Hashable, interval: Interval, real: bool = False) -> Number:
        return self._symbol(Operation.VARIABLE, (name, interval), interval, real)

    def _add(self, a: Number, b: Number) -> Number:
        if is_real(a) or is_real(b):
            return self._real(Operation.ADD, a, b, intervals.added)
        return self._sum(a, b, 1)

    def _subtract(self, a: Number, b: Number) -> Number:
        return self.add(a, -b) if is_real(a) or is_real(b) else self._sum(a, b, -1)

    def _sum(self, a: Number, b: Number, sign: int) -> Number:
        terms = dict(_terms(a))
        for factors, coefficient in _terms(b).items():
            terms[factors] = terms.get(factors, 0) + sign * coefficient
        return self.polynomial(terms)

    def _multiply(self, a: Number, b: Number) -> Number:
        if is_real(a) or is_real(b):
            return self._real(Operation.MULTIPLY, a, b, intervals.multiplied)
        if not isinstance(b, Size):
            return self.polynomial({factors: c * b for factors, c in _terms(a).items()})
        terms: Terms = {}
        for left, left_coefficient in _terms(a).items():
            for right, right_coefficient in _terms(b).items():
                factors = tuple(sorted(left + right))
                terms[factors] = terms.get(factors, 0) + left_coefficient * right_coefficient
        if len(terms) > _MOST_TERMS or max(map(len, terms)) > _MOST_FACTORS:
            interval = intervals.multiplied(interval_of(a), interval_of(b))
            return self._symbol(Operation.MULTIPLY, (a, b), interval)
        return self.polynomial(terms)

    def _divide(self, a: Number, b: Number) -> Number:
        return self._real(Operation.DIVIDE, a, b, intervals.divided)

    def _floor_divide(self, a: Number, b: Number) -> Number:
        if is_real(a) or is_real(b):
            return self.floor(self.divide(a, b))
        if not isinstance(b, Size):
            return self._divided_by_number(a, b) if b > 0 else self._divided_by_number(-a, -b)
        quotient = self._exact_quotient(a, b)
        return self._quotient(a, b) if quotient is None else quotient

    def floor(self, x: Number) -> Number:
        if not isinstance(x, Real):
            return x
        if x.operation == Operation.TO_REAL:
            return x.operands[0]
        return self._symbol(Operation.FLOOR, (x,), intervals.floored(x.interval))

    def to_real(self, x: Number) -> Number:
        if isinstance(x, Size):
            low, high = map(float, x.interval)
            return self._symbol(Operation.TO_REAL, (x,), (low, high), real=True)
        if not isinstance(x, Real) and not math.isfinite(x):
            raise OverflowError(f"{x} cannot be part of a size")
        return x if isinstance(x, Real) else float(x)

    def to_float32(self, x: Symbol) -> Number:
        low, high = map(to_float32, x.interval)
        return self._symbol(Operation.TO_FLOAT32, (self.to_real(x),), (low, high), real=True)

    def _extreme(self, operation: Operation, a: Number, b: Number) -> Number:
        """The minimum or the maximum."""
        choose = min if operation == Operation.MINIMUM else max
        low, high = interval_of(a - b)
        if low >= 0 or high <= 0:
            return a if (low >= 0) == (choose is max) else b
        low, high = map(choose, interval_of(a), interval_of(b))
        return self._of_one_kind(operation, (), sorted((a, b), key=_age), (low, high))

    def is_positive(self, x: Symbol) -> Number:
        """1 or 0."""
        low, high = x.interval
        if low > 0 or high <= 0:
            return int(low > 0)
        return self._symbol(Operation.IS_POSITIVE, (x,), (0, 1))

    def pick(self, flag: Size, a: Number, b: Number) -> Number:
        if a is b or (not isinstance(a, Symbol) and not isinstance(b, Symbol) and a == b):
            return a
        interval = intervals.hull(interval_of(a), interval_of(b))
        return self._of_one_kind(Operation.PICK, (flag,), [a, b], interval)

    def polynomial(self, terms: Terms) -> Number:
        if 0 in terms.values():
            terms = {factors: coefficient for factors, coefficient in terms.items() if coefficient}
        if terms.keys() <= {()}:
            return terms.get((), 0)
        key = frozenset(terms.items())
        if key not in self._symbols:
            numbers = {number for factors in terms for number in factors}
            operands = tuple(self.factors[number] for number in numbers)
            interval = self.interval_of_terms(terms, interval_of)
            size = Size(self._space, Operation.POLYNOMIAL, operands, interval)
            size.terms = terms
            self._symbols[key] = size
        return self._symbols[key]

    def interval_of_terms(self, terms: Terms, of_factor: Callable[[Size], Interval]) -> Interval:
        low: float = terms.get((), 0)
        high = low
        for factors, coefficient in terms.items():
            if factors:
                product = of_factor(self.factors[factors[0]])
                for number in factors[1:]:
                    product = intervals.multiplied(product, of_factor(self.factors[number]))
                least, most = product if coefficient > 0 else product[::-1]
                low, high = low + coefficient * least, high + coefficient * most
        return _within_reach((low, high))

    def _symbol(
        self,
        operation: Operation,
        operands: tuple[Any, ...],
        interval: Interval,
        real: bool = False,
    ) -> Number:
        if interval[0] == interval[1]:
            return interval[0]
        key = operation, operands, real
        if key not in self._symbols:
            symbol = (Real if real else Size)(self._space, operation, operands, interval)
            if isinstance(symbol, Size):
                symbol.interval, symbol.terms = _within_reach(interval), {(symbol.number,): 1}
                self.factors[symbol.number] = symbol
                self._symbols[frozenset(symbol.terms.items())] = symbol
            self._symbols[key] = symbol
        return self._symbols[key]

    def _real(
        self,
        operation: Operation,
        a: Number,
        b: Number,
        bounds: Callable[[Interval, Interval], Interval],
    ) -> Number:
        a, b = self.to_real(a), self.to_real(b)
        low, high = bounds(interval_of(a), interval_of(b))
        return self._symbol(operation, (a, b), (float(low), float(high)), real=True)

    def _of_one_kind(
        self, operation: Operation, first: tuple[Size, ...], pair: list[Number], interval: Interval
    ) -> Number:
        real = any(map(is_real, pair))
        operands = *first, *(map(self.to_real, pair) if real else pair)
        return self._symbol(operation, operands, interval, real)

    def _quotient(self, a: Number, b: Number) -> Number:
        interval = intervals.floor_divided(interval_of(a), interval_of(b))
        return self._symbol(Operation.DIVIDE, (a, b), interval)

    def _divided_by_number(self, a: Size, divisor: int) -> Number:
        """The terms that divide evenly, plus the quotient of the others in their lowest terms."""
        even = {f: c // divisor for f, c in a.terms.items() if not f or c % divisor == 0}
        whole = self.polynomial(even)
        rest = a - whole * divisor
        if not isinstance(rest, Size):
            return whole
        shared = math.gcd(divisor, *(c for factors, c in rest.terms.items() if factors))
        rest = self.polynomial({factors: c // shared for factors, c in rest.terms.items()})
        divisor //= shared
        shift = rest.terms.get((), 0)
        inner = rest - shift
        if inner.operation == Operation.DIVIDE and not isinstance(inner.operands[1], Symbol):
            dividend, first = inner.operands  # Halving twice is one division by four.
            return whole + (dividend + shift * first) // (first * divisor)
        return whole + self._quotient(rest, divisor)

    def _exact_quotient(self, a: Number, b: Size) -> Number | None:
        """By long division, if it leaves nothing."""
        divisor_factors, divisor = _leading_term(b)
        quotient = 0
        for _ in range(_MOST_TERMS):
            if not isinstance(a, Size) and a == 0:
                return quotient
            factors, coefficient = _leading_term(a)
            left = Counter(factors)
            left.subtract(divisor_factors)
            if coefficient % divisor or min(left.values()) < 0:
                break
            term = self.polynomial({tuple(sorted(left.elements())): coefficient // divisor})
            quotient, a = quotient + term, a - term * b
        return None


def to_float32(x: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(x))


def _terms(x: Number) -> Terms:
    return x.terms if isinstance(x, Size) else {(): x}


def _leading_term(x: Number) -> tuple[tuple[int, ...], int]:
    return max(_terms(x).items(), key=lambda term: (len(term[0]), term[0][::-1]))


def _age(x: Number) -> int:
    return x.number if isinstance(x, Symbol) else -1


def _within_reach(interval: Interval) -> Interval:
    """Bounds far past 64 bits say nothing, and would grow without end."""
    low, high = interval
    if low >= -_REACH and high <= _REACH:
        return interval
    low = -math.inf if low < -_REACH else min(low, _REACH)
    return low, math.inf if high > _REACH else max(high, -_REACH)
